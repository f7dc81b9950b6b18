nomad {
  address   = "http://127.0.0.1:4646"
  namespace = "default"
}

target "ec2" {
  driver = "aws-ec2-fleet"
  config = {
    aws_region  = "us-east-1"
    backoff_max = "2m"
  }
}

target "gce-mig" {
  driver = "gce-mig"
  config = {
    project = "acme"
  }
}

strategy "capacity-aware" {
  driver = "capacity-aware"
  config = {
    ledger = "file"
  }
}
