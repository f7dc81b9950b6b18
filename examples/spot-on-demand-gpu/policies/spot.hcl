# Tried first. A job can use either this group or on-demand only if it is not
# constrained to the class of one. The sizes stand in until a node has been seen.
scaling "spot" {
  enabled = true
  min     = 0
  max     = 100

  policy {
    # Machines on their way are counted, and idle_delay paces scale-ins.
    cooldown = "1s"

    check "work" {
      source = "nomad-demand"
      query  = "group=spot priority=1 cpu=10GHz memory=16GB"

      strategy "capacity-aware" {
        capacity_group = "spot"
        mode           = "pass-through"
      }
    }

    target "gce-mig" {
      capacity_group = "spot"
      node_class     = "spot"
      zone           = "europe-west1-b"
      mig_name       = "spot"

      # By default this applies only once the group has a node.
      node_join_timeout = "30m"
    }
  }
}
