scaling "batch" {
  enabled = true
  min     = 1
  max     = 5
  policy {
    check "cpu" {
      query = "percentage-allocated_cpu"
      strategy "target-value" { target = 70 }
    }
    target "acme" {
      node_class = "batch"
      rack       = "north"
    }
  }
}
