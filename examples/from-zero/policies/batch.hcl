scaling "batch" {
  enabled = true
  min     = 0
  max     = 50

  policy {
    # Machines on their way are counted, and idle_delay paces scale-ins.
    cooldown = "1s"

    # The very first node is bought alone, to learn its size. Add cpu and memory
    # to the query to save that round. A node goes once it has been empty for
    # five minutes, or the idle_delay that you add.
    check "work" {
      source = "nomad-demand"
      query  = "group=batch"

      strategy "capacity-aware" {
        capacity_group = "batch"
        mode           = "pass-through"
      }
    }

    target "gce-mig" {
      capacity_group = "batch"
      node_class     = "batch"
      zone           = "europe-west1-b"
      mig_name       = "batch"

      # By default this applies only once the group has a node.
      node_join_timeout = "30m"
    }
  }
}
