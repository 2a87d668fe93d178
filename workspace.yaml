# Loads the project that OLOPROOF_PROJECT names, or else a copy of the example in .example/.
load_from:
  - python_module:
      module_name: oloproof_pipeline.location
      location_name: oloproof
