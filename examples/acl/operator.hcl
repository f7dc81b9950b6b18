# For a person who runs the plugins' commands with -ledger nomad.
#
#   nomad acl policy apply autoscaler-operator operator.hcl

namespace "default" {
  variables {
    # Leave out "write" for someone who may only look.
    path "nomad-autoscaler-capacity/*" {
      capabilities = ["list", "read", "write"]
    }

    # The max and dry_run of examples/nomad-job.
    path "nomad/jobs/autoscaler" {
      capabilities = ["read", "write"]
    }
  }
}
