# Values for Actions Runner Controller's chart gha-runner-scale-set. Put the scale set's name in `runs-on`.
# This follows the documents of ARC, bubblewrap and NVIDIA's container toolkit, and has not been run on a cluster.
#
# Each job's pod holds its cards for the whole job, so a card idles while its agent works. To keep cards busy, run
# several runners in one pod or on the node itself. Pods cannot see each other's locks, so do not share a card among
# them by time-slicing, and do not mount one cache in several at once. With the cache below, `setup` runs in every job,
# and an interrupted round starts afresh.
#
# Run `loopwright doctor` in a pod to see whether the sandbox works.
#
#   If it fails with                         It needs
#   No permissions to create new namespace   A seccomp profile that allows user namespaces and `mount`
#   Failed to make / slave                   An AppArmor profile that allows `mount`
#   setting up uid map: Permission denied    On Ubuntu 24.04 nodes, kernel.apparmor_restrict_unprivileged_userns=0
#   Can't mount proc on /newroot/proc        Nothing mounted over /proc. `procMount: Unmasked` needs `hostUsers: false`
#
# NVIDIA's container runtime may itself mount over /proc/driver/nvidia, which causes the last of these, even in a
# privileged pod, until it is unmounted. If the sandbox cannot work, `sandbox: { kind: none }` leaves the pod as the only
# boundary, and code that an agent wrote can then reach the job's token.
maxRunners: 8
template:
  spec:
    containers:
      - name: runner
        image: YOUR_IMAGE # The runner's image, with git, bubblewrap and the agent's program
        command: [/home/runner/run.sh]
        env: [{ name: LOOPWRIGHT_CACHE_DIR, value: /cache/loopwright }]
        resources: { limits: { nvidia.com/gpu: 1 } }
        volumeMounts: [{ name: cache, mountPath: /cache }]
        securityContext:
          seccompProfile: { type: Unconfined }
          appArmorProfile: { type: Unconfined }
          procMount: Unmasked
    hostUsers: false
    volumes: [{ name: cache, emptyDir: {} }]
