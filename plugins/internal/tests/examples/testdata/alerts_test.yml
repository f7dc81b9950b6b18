# Run with: promtool test rules alerts_test.yml
rule_files:
  - ../../../../../examples/monitoring/alerts.yml

tests:
  - name: a quota's alert names it, and keeps two clusters apart
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_quota_reached{cluster="staging", job="a", driver="gce-mig", group="batch", pool="spot", quota="N2_CPUS", region="us-east1", code="QUOTA_EXCEEDED"}
        values: _ _ 1x4 stale
      - series: nomad_autoscaler_capacity_quota_reached{cluster="production", job="a", driver="gce-mig", group="batch", pool="spot", quota="N2_CPUS", region="us-east1", code="QUOTA_EXCEEDED"}
        values: _ _ 1x4 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: CapacityQuotaReached}
      - eval_time: 2m
        alertname: CapacityQuotaReached
        exp_alerts:
          - exp_labels: {severity: warning, cluster: staging, job: a, driver: gce-mig, group: batch, pool: spot, quota: N2_CPUS, region: us-east1, code: QUOTA_EXCEEDED}
            exp_annotations: &quota
              summary: Pool spot of batch has reached the quota N2_CPUS in us-east1 (QUOTA_EXCEEDED).
              description: Raise the quota and run the plugin's retry command, or add a pool that does not share it.
              runbook_url: docs/runbook.md#capacityquotareached
          - exp_labels: {severity: warning, cluster: production, job: a, driver: gce-mig, group: batch, pool: spot, quota: N2_CPUS, region: us-east1, code: QUOTA_EXCEEDED}
            exp_annotations: *quota
      - {eval_time: 13m, alertname: CapacityQuotaReached}

  - name: one cluster's shortfall does not make another's error page
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_holds{cluster="production", job="a", driver="aws-asg", group="web", pool="default", class="config", code="Unsupported"}
        values: 1x10
      - series: nomad_autoscaler_capacity_shortfall{cluster="staging", job="a", driver="aws-asg", group="web"}
        values: 3x10
    alert_rule_test:
      - {eval_time: 10m, alertname: CapacityNeedsOperator}

  - name: a denied read fires, though it holds nothing
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_refusal_age_seconds{job="a", driver="aws-asg", group="web", pool="default", class="permission", code="AccessDenied"}
        values: 5x15
      - series: nomad_autoscaler_capacity_read_age_seconds{job="a", driver="aws-asg", group="web", pool="default"}
        values: 5+60x15
    alert_rule_test:
      - eval_time: 8m
        alertname: CapacityNeedsOperator
        exp_alerts:
          - exp_labels: {severity: critical, job: a, driver: aws-asg, group: web, pool: default, class: permission, code: AccessDenied}
            exp_annotations:
              summary: web cannot scale, and its pool default has a permission error (AccessDenied).
              description: Waiting will not help. The agent's log has the cloud's message at level ERROR.
              runbook_url: docs/runbook.md#capacityneedsoperator
      - {eval_time: 9m, alertname: CapacityReadsFailing}
      - eval_time: 10m
        alertname: CapacityReadsFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: a, driver: aws-asg, group: web}
            exp_annotations:
              summary: A pool or the Nomad nodes of web have not been read for 10 minutes.
              description: The agent's log has the error.
              runbook_url: docs/runbook.md#capacityreadsfailing

  - name: a shortfall fires only if it lasts, whether the target or the strategy holds it
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_shortfall{job="a", driver="gce-mig", group="brief"}
        values: 9x5 0x25
      - series: nomad_autoscaler_capacity_shortfall{job="a", driver="gce-mig", group="batch"}
        values: 4x9 0x20
      - series: nomad_autoscaler_capacity_strategy_held_back{job="a", driver="capacity-aware", group="batch"}
        values: 0x9 3 3 0 3x7 0x9
    alert_rule_test:
      - {eval_time: 14m, alertname: CapacityShortfall}
      - eval_time: 16m
        alertname: CapacityShortfall
        exp_alerts:
          - exp_labels: {severity: critical, job: a, group: batch}
            exp_annotations:
              summary: batch has been short of capacity for 15 minutes, now by 3.
              description: The plugin's status command gives each hold's cause and next try.
              runbook_url: docs/runbook.md#capacityshortfall
      - {eval_time: 25m, alertname: CapacityShortfall}

  - name: a dead plugin fires once, not for each policy, and one that moved does not
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_up{job="a", instance="x", driver="gce-mig"}
        values: 1x4 stale
      - series: nomad_autoscaler_capacity_policy_active{job="a", instance="x", driver="gce-mig", group="batch"}
        values: 1x4 stale
      - series: nomad_autoscaler_capacity_up{job="a", instance="x", driver="capacity-aware"}
        values: 1x4 stale
      - series: nomad_autoscaler_capacity_up{job="a", instance="y", driver="capacity-aware"}
        values: _x7 1x30
    alert_rule_test:
      - {eval_time: 8m, alertname: CapacityPluginSilent}
      - eval_time: 20m
        alertname: CapacityPluginSilent
        exp_alerts:
          - exp_labels: {severity: critical, job: a, driver: gce-mig}
            exp_annotations:
              summary: No metrics from gce-mig.
              description: The agent does not relaunch a plugin that has died. Restart the agent.
              runbook_url: docs/runbook.md#capacitypluginsilent
      - {eval_time: 20m, alertname: CapacityPolicySilent}

  - name: plugins that were never scraped fire
    interval: 1m
    alert_rule_test:
      - eval_time: 6m
        alertname: CapacityPluginSilent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No metrics from any plugin.
              description: The agent does not relaunch a plugin that has died. Restart the agent.
              runbook_url: docs/runbook.md#capacitypluginsilent

  - name: a policy that is no longer evaluated fires for an hour
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_up{job="a", driver="gce-mig"}
        values: 1x80
      - series: nomad_autoscaler_capacity_policy_active{job="a", driver="gce-mig", group="web"}
        values: 1x80
      - series: nomad_autoscaler_capacity_policy_active{job="a", driver="gce-mig", group="batch"}
        values: 1x4 0 0 stale
    alert_rule_test:
      - {eval_time: 14m, alertname: CapacityPolicySilent}
      - eval_time: 16m
        alertname: CapacityPolicySilent
        exp_alerts:
          - exp_labels: {severity: warning, job: a, driver: gce-mig, group: batch}
            exp_annotations:
              summary: The agent has stopped evaluating batch.
              description: Its policy was removed or disabled, or no longer parses.
              runbook_url: docs/runbook.md#capacitypolicysilent
      - {eval_time: 70m, alertname: CapacityPolicySilent}
