version: 1
agent:
  driver: claude
  timeout: 10m
evaluations:
  default:
    edit: [clean.mjs]
    preconditions: [node --check clean.mjs]
    run: node clean.mjs data/readings.csv out/readings.csv
    guards:
      - node checks/columns.mjs
      - node checks/ids.mjs
      - node checks/sites.mjs
      - node checks/dates.mjs
      - node checks/temperatures.mjs
    timeout: 60s
budget: { rounds: 8 }
