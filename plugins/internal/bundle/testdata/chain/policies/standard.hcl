scaling "standard" {
  enabled = true
  min     = 2
  max     = 20
  policy {
    check "cpu" {
      query = "percentage-allocated_cpu"
      strategy "capacity-aware" {
        capacity_group = "standard"
        chain          = "spot:0-50, standard:2-20"
        target         = 70
      }
    }
    target "gce-mig" {
      node_class     = "batch"
      capacity_group = "standard"
      pool_b         = "zone=europe-west1-b mig_name=batch-b"
      pool_c         = "zone=europe-west1-c mig_name=batch-c priority=2"
    }
  }
}
