# Scrapes the plugins' metrics_address ports, as examples/nomad-job sets them.

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: nomad-autoscaler-capacity
    scrape_interval: 15s

    # Give each Nomad cluster an entry, with every host that may run its agent.
    # A host that runs none just now, or only a standby, shows as down.
    static_configs:
      - targets:
          - scaler-1:9464 # gce-mig
          - scaler-1:9465 # capacity-aware
          - scaler-1:9466 # nomad-demand
          - scaler-2:9464
          - scaler-2:9465
          - scaler-2:9466
        labels:
          # The alerts and the dashboard tell clusters apart by this label.
          cluster: production
