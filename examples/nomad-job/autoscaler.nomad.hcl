# Runs the agent with gce-mig, capacity-aware and nomad-demand. docs/install.md
# explains each step.
#
# 1. Run `make agent build` for Linux, and copy bin/ to /opt/nomad-autoscaler on
#    two clients that the agent does not scale. Offer it in their client blocks:
#
#      host_volume "nomad-autoscaler" {
#        path      = "/opt/nomad-autoscaler"
#        read_only = true
#      }
#
# 2. With ACLs on, give the job the policy in examples/acl/autoscaler.hcl.
#
# 3. Put your own groups into the policy at the end of this file. Then:
#
#      nomad var put nomad/jobs/autoscaler max=50 dry_run=true
#      nomad job run -var project=acme autoscaler.nomad.hcl
#
# Google credentials come from the client's service account.

variable "project" {
  description = "The Google Cloud project of the instance groups."
  type        = string
}

variable "ha" {
  description = "Whether a second agent stands by. It needs Nomad 1.7 or later."
  type        = bool
  default     = false
}

# Without ACLs, Nomad before 1.7.7 fails a drain that carries the workload
# identity, and the socket takes no call without it. Give an HTTP address there.
variable "nomad_address" {
  description = "How the agent reaches Nomad. The task's own socket needs no TLS certificate."
  type        = string
  default     = "unix://{{ env `NOMAD_SECRETS_DIR` }}/api.sock"
}

variable "programs" {
  description = "Where the task finds the agent and its plugins directory."
  type        = string
  default     = "/opt/nomad-autoscaler"
}

variable "metrics_port" {
  description = "The first of three ports on which the plugins serve their metrics."
  type        = number
  default     = 9464
}

variable "evaluation_interval" {
  description = "How often the policy is evaluated."
  type        = string
  default     = "10s"
}

variable "idle_delay" {
  description = "How long a node stays once it is empty."
  type        = string
  default     = "5m"
}

job "autoscaler" {
  group "autoscaler" {
    count = var.ha ? 2 : 1

    constraint {
      distinct_hosts = true
    }

    constraint {
      attribute = "${node.class}"
      operator  = "!="
      value     = "batch"
    }

    volume "programs" {
      type      = "host"
      source    = "nomad-autoscaler"
      read_only = true
    }

    # A lock file in alloc/data tells the next allocation that this one has
    # ended, so that it need not wait a minute before it scales.
    ephemeral_disk {
      sticky = true
    }

    restart {
      delay = "5s"
    }

    # Each plugin is a process, and needs a port of its own.
    network {
      port "http" {}

      port "target" {
        static = var.metrics_port
      }

      port "strategy" {
        static = var.metrics_port + 1
      }

      port "apm" {
        static = var.metrics_port + 2
      }
    }

    service {
      name     = "autoscaler"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/v1/health"
        interval = "10s"
        timeout  = "3s"
      }
    }

    dynamic "service" {
      for_each = ["target", "strategy", "apm"]

      content {
        name     = "autoscaler-capacity-metrics"
        provider = "nomad"
        port     = service.value

        # The agent stays healthy when a plugin dies, and never relaunches it, so
        # this check restarts the task. An agent that stands by runs no plugin
        # and would always fail it.
        dynamic "check" {
          for_each = var.ha ? [] : [service.value]

          content {
            name     = "${check.value} plugin"
            type     = "http"
            path     = "/metrics"
            interval = "5s"
            timeout  = "4s"

            check_restart {
              limit = 4
              grace = "30s"
            }
          }
        }
      }
    }

    task "agent" {
      driver = "exec"

      # The agent stops its plugins one by one, and then gives up its HA lock.
      kill_timeout = "30s"

      volume_mount {
        volume      = "programs"
        destination = var.programs
        read_only   = true
      }

      config {
        command = "${var.programs}/nomad-autoscaler"
        args    = ["agent", "-config", "${NOMAD_SECRETS_DIR}/agent.hcl"]
      }

      # On the socket the agent uses its workload identity, unless you store a token.
      identity {
        env = substr(var.nomad_address, 0, 5) == "unix:"
      }

      template {
        destination = "secrets/agent.hcl"
        change_mode = "restart"

        data = <<-EOT
          plugin_dir = "${var.programs}/plugins"

          http {
            bind_address = "{{ env "NOMAD_IP_http" }}"
            bind_port    = {{ env "NOMAD_PORT_http" }}
          }

          nomad {
            address = "${var.nomad_address}"
            token   = "{{ if nomadVarExists "nomad/jobs/autoscaler/autoscaler/agent" }}{{ with nomadVar "nomad/jobs/autoscaler/autoscaler/agent" }}{{ .nomad_token }}{{ end }}{{ end }}"
          }

          # With the default times a standby would take minutes to take over.
          high_availability {
            enabled    = ${var.ha}
            lock_ttl   = "20s"
            lock_delay = "10s"
          }

          policy {
            dir = "{{ env "NOMAD_TASK_DIR" }}/policies"
          }

          # The ledger is in Nomad Variables, where it outlives the allocation
          # and you can read it from anywhere.
          target "gce-mig" {
            driver = "gce-mig"
            config = {
              ledger          = "nomad"
              metrics_address = "{{ env "NOMAD_ADDR_target" }}"
            }
          }

          strategy "capacity-aware" {
            driver = "capacity-aware"
            config = {
              ledger          = "nomad"
              metrics_address = "{{ env "NOMAD_ADDR_strategy" }}"
            }
          }

          apm "nomad-demand" {
            driver = "nomad-demand"
            config = {
              ledger          = "nomad"
              metrics_address = "{{ env "NOMAD_ADDR_apm" }}"
            }
          }
        EOT
      }

      # The agent reads an edited policy file only when it starts. After a signal
      # it would go on with the old one, and say nothing.
      template {
        destination = "local/policies/batch.hcl"
        change_mode = "restart"

        data = <<-EOT
          scaling "batch" {
            enabled = true
            min     = 0
            max     = {{ with nomadVar "nomad/jobs/autoscaler" }}{{ .max }}{{ end }}

            policy {
              evaluation_interval = "${var.evaluation_interval}"
              cooldown            = "1s"

              check "work" {
                source = "nomad-demand"
                query  = "group=batch idle_delay=${var.idle_delay}"

                strategy "capacity-aware" {
                  capacity_group = "batch"
                  mode           = "pass-through"
                }
              }

              target "gce-mig" {
                dry-run        = "{{ with nomadVar "nomad/jobs/autoscaler" }}{{ or .dry_run "false" }}{{ end }}"
                capacity_group = "batch"
                node_class     = "batch"
                project        = "${var.project}"
                zone           = "europe-west1-b"
                pool_spot      = "priority=1 mig_name=batch-spot"
                pool_standard  = "priority=2 mig_name=batch"
              }
            }
          }
        EOT
      }

      resources {
        cpu    = 200
        memory = 512
      }
    }
  }
}
