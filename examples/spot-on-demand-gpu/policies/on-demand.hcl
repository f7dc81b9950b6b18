# Takes what spot is refused or has no room for, and is given up sooner.
scaling "on-demand" {
  enabled = true
  min     = 0
  max     = 40

  policy {
    # Machines on their way are counted, and idle_delay paces scale-ins.
    cooldown = "1s"

    check "work" {
      source = "nomad-demand"
      query  = "group=on-demand priority=2 cpu=10GHz memory=16GB idle_delay=1m"

      strategy "capacity-aware" {
        capacity_group = "on-demand"
        mode           = "pass-through"
      }
    }

    target "gce-mig" {
      capacity_group = "on-demand"
      node_class     = "on-demand"
      zone           = "europe-west1-b"
      mig_name       = "on-demand"

      # By default this applies only once the group has a node.
      node_join_timeout = "30m"
    }
  }
}
