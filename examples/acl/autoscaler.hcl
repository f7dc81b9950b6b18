# The least that the agent and the plugins need to scale a cluster.
#
#   nomad acl policy apply autoscaler autoscaler.hcl
#   nomad acl token create -name autoscaler -policy autoscaler
#
# Or, in place of a token, for the workload identity of examples/nomad-job:
#
#   nomad acl policy apply -namespace default -job autoscaler autoscaler autoscaler.hcl
#
# An agent that also scales jobs needs "read-job-scaling" and "scale-job" in
# their namespaces.

# To list, drain and purge nodes.
node {
  policy = "write"
}

# To see what runs on a node. Nomad leaves out, with no error, the allocations
# of any namespace in which the token lacks read-job. A busy node would look
# empty, so the targets remove no node until the token has it everywhere.
# list-jobs is only for nomad-demand, to see the work that waits.
namespace "*" {
  capabilities = ["read-job", "list-jobs"]
}

# The agent's own namespace. Nomad applies only the closest rule, so this one,
# and any other that you add, must repeat both.
namespace "default" {
  capabilities = [
    "read-job",
    "list-jobs",

    # For the agent's Nomad policy source, which is on unless you disable it.
    "list-scaling-policies",
    "read-scaling-policy",
  ]

  variables {
    # Only for ledger = "nomad". "destroy" clears away the records of removed policies.
    path "nomad-autoscaler-capacity/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }

    # Only for high_availability. Without it the agent exits as soon as it starts.
    path "nomad-autoscaler/lock" {
      capabilities = ["read", "write"]
    }
  }
}
