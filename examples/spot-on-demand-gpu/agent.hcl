# Three groups that start from zero. Each waiting task is charged to the first
# group, by the priority in its query, whose nodes could run it and that the
# cloud is not refusing. So spot falls back to on-demand with no chain.

plugin_dir = "/opt/nomad-autoscaler/plugins"

nomad {
  address = "http://127.0.0.1:4646"
}

policy {
  dir = "policies"
}

# Without a credentials key, Google's default credentials apply.
target "gce-mig" {
  driver = "gce-mig"
  config = {
    project = "acme"
  }
}

strategy "capacity-aware" {
  driver = "capacity-aware"
}

apm "nomad-demand" {
  driver = "nomad-demand"
}
