# A batch group that may have no node at all. nomad-demand counts the nodes that
# running and waiting work need, and finds the ledger of the other two plugins
# without configuration.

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
