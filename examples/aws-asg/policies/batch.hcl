scaling "batch" {
  enabled = true
  min     = 1
  max     = 50

  policy {
    cooldown = "5m"

    check "cpu" {
      source = "nomad-apm"
      query  = "percentage-allocated_cpu"

      strategy "target-value" {
        target = 70
      }
    }

    target "aws-asg" {
      aws_asg_name = "batch"
      node_class   = "batch"
    }
  }
}
