# The only group that can run work which asks for a GPU. Other work would come
# here if both of the others were refused; to prevent that, give these nodes a
# node pool of their own.
scaling "gpu" {
  enabled = true
  min     = 0
  max     = 8

  policy {
    # Machines on their way are counted, and idle_delay paces scale-ins.
    cooldown = "1s"

    check "work" {
      source = "nomad-demand"
      query  = "group=gpu priority=3 cpu=10GHz memory=16GB device.nvidia/gpu=1"

      strategy "capacity-aware" {
        capacity_group = "gpu"
        mode           = "pass-through"
      }
    }

    target "gce-mig" {
      capacity_group = "gpu"
      node_class     = "gpu"
      zone           = "europe-west1-b"
      mig_name       = "gpu"

      # By default this applies only once the group has a node.
      node_join_timeout = "30m"
    }
  }
}
