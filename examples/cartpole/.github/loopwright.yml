version: 1
agent:
  driver: tune
  tune:
    file: params.json
    parameters:
      optimizer: { choices: [sgd, adam] }
      learningRate: { min: 0.001, max: 1, scale: log }
      horizon: { min: 5, max: 200, type: integer, scale: log }
      hidden: { min: 4, max: 16, type: integer, scale: log }
      episodesPerUpdate: { min: 1, max: 32, type: integer, scale: log }
evaluations:
  default:
    edit: [params.json, train.mjs]
    run: node run.mjs
    score: node score.mjs
    metric: return
    direction: maximize
    bounds: { min: 0, max: 500 }
    timeout: 60s
budget: { rounds: 16 }
