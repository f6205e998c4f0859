packages:
  - local: ../helpers
