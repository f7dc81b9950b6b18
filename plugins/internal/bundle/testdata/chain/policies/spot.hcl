scaling "spot" {
  enabled = true
  min     = 0
  max     = 50
  policy {
    cooldown = "1m"
    check "cpu" {
      source = "nomad-apm"
      query  = "percentage-allocated_cpu"
      strategy "capacity-aware" {
        capacity_group = "spot"
        chain          = "spot:0-50, standard:2-20"
        target         = 70
      }
    }
    target "ec2" {
      capacity_group       = "spot"
      node_class           = "batch"
      launch_template_name = "workers"
      instance_types       = "m5.large, c5.xlarge"
      subnet_ids           = "subnet-a"
      capacity_type        = "spot"
    }
  }
}
