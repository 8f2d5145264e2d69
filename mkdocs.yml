site_name: Lithoscope
site_description: Names a kidney stone's type from an endoscopic frame, and shows why. Not for diagnosis.
site_dir: build/manual
strict: true
theme:
  name: readthedocs
  highlightjs: false  # it would load a script from another host
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start here: index.md
  - Install: install.md
  - For clinicians:
      - Read a result: viewer.md
      - In the theatre: theatre.md
      - How it decides: method.md
      - How it explains: explanations.md
      - Sightings in a recording: sightings.md
      - Fibre-optic scopes: fibre-scopes.md
      - Burned-in text: text.md
      - Measured results: results.md
  - For researchers:
      - Walkthrough: walkthrough.md
      - Collect a cohort: cohort.md
      - The laboratory's sheet: laboratory.md
      - Review a cohort: review.md
      - How masks are proposed: masks.md
      - Prepare the data: data.md
      - Train: training.md
      - Calibration: calibration.md
      - Recipes: recipes.md
      - Judge a model in use: judging.md
      - Evaluate, sweep and prune: evidence.md
      - ProtoFlow: protoflow.md
  - For integrators and operators:
      - The service: service.md
      - Reports: reports.md
      - Pictures and videos: inputs.md
      - Python and the command line: python.md
      - Connect a PACS: pacs.md
      - DICOM conformance: conformance.md
      - Deploy: deployment.md
      - Use a GPU: gpu.md
      - Speed: speed.md
      - Troubleshooting: troubleshooting.md
  - For contributors:
      - Architecture: architecture.md
      - Develop: development.md
  - Glossary: glossary.md
