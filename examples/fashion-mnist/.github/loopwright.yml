version: 1
agent:
  driver: claude
  timeout: 15m
setup: python3 download.py
evaluations:
  default:
    edit: [train.py]
    preconditions: [python3 -m py_compile train.py]
    run: python3 run.py
    score: python3 score.py
    metric: accuracy
    direction: maximize
    target: 0.93
    timeout: 5m
budget: { rounds: 20, hours: 4 }
