job "scaler" {
  meta = { for key in var.keys : key => key }

  group "scaler" {
    task "sidecar" {
      template {
        destination = "local/sidecar.hcl"
        data        = "listener \"tcp\" {}"
      }
    }

    task "agent" {
      template {
        destination = "local/agent.hcl"
        data        = <<-EOT
          {{- $region := "eu-west-1" -}}
          {{/* A comment
               of two lines. */}}
          http {
            bind_port = {{ env "NOMAD_PORT_http" }}
          }

          target "aws-asg" {
            driver = "aws-asg"
            config = {
              {{- with secret "aws/creds/scaler" }}
              aws_access_key_id = "{{ .Data.access_key }}"
              {{- end }}
              backoff_max = "2m"
            }
          }
        EOT
      }

      template {
        destination     = "local/policies/web.hcl"
        left_delimiter  = "[["
        right_delimiter = "]]"
        data            = <<EOT
scaling "web" {
  enabled = true
  min     = 1
  max     = [[ keyOrDefault "web/max" "10" ]]

  policy {
    cooldown = "2m"

    check "cpu" {
      query = "percentage-allocated_cpu"
      strategy "target-value" {
        target = 70
      }
    }

    target "aws-asg" {
      aws_asg_name = "${var.name}-web"
      node_class   = "web"
    }
  }
}
EOT
      }
    }
  }
}
