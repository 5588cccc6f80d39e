// The cart and pole of Barto, Sutton and Anderson (1983), without friction, stepped by Euler's method.
const GRAVITY = 9.8;
const CART_MASS = 1;
const POLE_MASS = 0.1;
const POLE_HALF_LENGTH = 0.5;
const FORCE = 10;
const STEP_SECONDS = 0.02;
const TRACK_LIMIT = 2.4;
const ANGLE_LIMIT = (12 * Math.PI) / 180;
const MAX_STEPS = 500;

// Far wider than the usual 0.05, from which almost any policy that has learned something scores a perfect 500.
const START_SPREAD = [1.5, 1, 0.1, 0.5];

/** A state is the cart's position and speed, then the pole's angle and its rate of turn. */
export function step([position, speed, angle, turn], pushRight) {
  const mass = CART_MASS + POLE_MASS;
  const sin = Math.sin(angle);
  const cos = Math.cos(angle);
  const thrust = ((pushRight ? FORCE : -FORCE) + POLE_MASS * POLE_HALF_LENGTH * turn * turn * sin) / mass;
  const turnChange = (GRAVITY * sin - cos * thrust) / (POLE_HALF_LENGTH * (4 / 3 - (POLE_MASS * cos * cos) / mass));
  const speedChange = thrust - (POLE_MASS * POLE_HALF_LENGTH * turnChange * cos) / mass;
  return [
    position + STEP_SECONDS * speed,
    speed + STEP_SECONDS * speedChange,
    angle + STEP_SECONDS * turn,
    turn + STEP_SECONDS * turnChange,
  ];
}

/** Plays one episode, in which `act(state)` says whether to push right. The return is the number of steps. */
export function playEpisode(act, random, stepsAllowed = MAX_STEPS) {
  let state = START_SPREAD.map((spread) => spread * (2 * random() - 1));
  for (let steps = 1; ; steps++) {
    state = step(state, act(state));
    const failed = Math.abs(state[0]) > TRACK_LIMIT || Math.abs(state[2]) > ANGLE_LIMIT;
    if (failed || steps >= Math.min(stepsAllowed, MAX_STEPS)) return { steps, failed };
  }
}

/** All the experience that one training run gets. */
export function trainingEnvironment(random) {
  let stepsLeft = 100_000;
  return {
    get stepsLeft() {
      return stepsLeft;
    },
    play(act) {
      if (stepsLeft <= 0) throw new Error("The training budget is spent. Check stepsLeft before calling play.");
      const episode = playEpisode(act, random, stepsLeft);
      stepsLeft -= episode.steps;
      return episode;
    },
  };
}
