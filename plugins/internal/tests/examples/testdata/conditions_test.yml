# Run with: promtool test rules conditions_test.yml
rule_files:
  - ../../../../../examples/monitoring/alerts.yml

tests:
  - name: a second writer pages at once, and one that waits for the lease only warns
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_conditions{job="a", driver="aws-asg", group="batch", kind="other_agent"}
        values: 1 stale
      - series: nomad_autoscaler_capacity_conditions{job="a", driver="aws-asg", group="batch", kind="lease_held_elsewhere"}
        values: 1x20
    alert_rule_test:
      - eval_time: 1m
        alertname: CapacityTwoWriters
        exp_alerts:
          - exp_labels: {severity: critical, job: a, driver: aws-asg, group: batch}
            exp_annotations:
              summary: Another agent is scaling batch.
              description: Agents that share no ledger can end each other's working nodes. Stop one, or give both the same ledger.
              runbook_url: docs/runbook.md#capacitytwowriters
      - {eval_time: 7m, alertname: CapacityTwoWriters}
      - {eval_time: 9m, alertname: CapacityLeaseContested}
      - eval_time: 11m
        alertname: CapacityLeaseContested
        exp_alerts:
          - exp_labels: {severity: warning, job: a, driver: aws-asg, group: batch}
            exp_annotations:
              summary: Two agents evaluate batch, and one of them waits for the lease.
              description: Only the holder scales. Remove the policy from the other, unless it is meant to stand by.
              runbook_url: docs/runbook.md#capacityleasecontested
      - {eval_time: 1m, alertname: CapacityNotice}

  - name: a node that stays down warns, and a machine that joins late does not
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_conditions{job="a", driver="aws-asg", group="batch", pool="spot", kind="node_down"}
        values: 2x20
      - series: nomad_autoscaler_capacity_conditions{job="a", driver="aws-asg", group="batch", pool="spot", kind="never_joined"}
        values: 1x5 stale
    alert_rule_test:
      - {eval_time: 14m, alertname: CapacityNodeDown}
      - {eval_time: 16m, alertname: CapacityMachinesUncounted}
      - eval_time: 16m
        alertname: CapacityNodeDown
        exp_alerts:
          - exp_labels: {severity: warning, job: a, driver: aws-asg, group: batch, pool: spot}
            exp_annotations:
              summary: batch has machines whose nodes are down.
              description: The plugin's status command names them, and its replace command ends them.
              runbook_url: docs/runbook.md#capacitynodedown

  - name: a cap warns at once, but not in a dry run
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_conditions{job="a", driver="aws-asg", group="batch", pool="spot", kind="churn_capped"}
        values: 1x5
      - series: nomad_autoscaler_capacity_dry_run_conditions{job="a", driver="aws-asg", group="batch", pool="spot", kind="overshoot_capped"}
        values: 1x5
    alert_rule_test:
      - eval_time: 1m
        alertname: CapacityGuardrailTripped
        exp_alerts:
          - exp_labels: {severity: warning, job: a, driver: aws-asg, group: batch, pool: spot, kind: churn_capped}
            exp_annotations:
              summary: A cap is holding back pool spot of batch (churn_capped).
              description: The cloud, or something else that scales the pool, is not doing as asked. The plugin's status command says more.
              runbook_url: docs/runbook.md#capacityguardrailtripped

  - name: batch work may keep a node for hours
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_conditions{job="a", driver="aws-asg", group="batch", pool="spot", kind="waiting_for_batch"}
        values: 1x800
    alert_rule_test:
      - {eval_time: 11h, alertname: CapacityRemovalWaiting}
      - eval_time: 13h
        alertname: CapacityRemovalWaiting
        exp_alerts:
          - exp_labels: {severity: info, job: a, driver: aws-asg, group: batch, pool: spot, kind: waiting_for_batch}
            exp_annotations:
              summary: batch has had nodes that take no new work for 12 hours (waiting_for_batch).
              description: The plugin's status command names them.
              runbook_url: docs/runbook.md#capacityremovalwaiting

  - name: any other kind is a notice
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_conditions{job="a", driver="aws-asg", group="batch", pool="spot", kind="kept_at_last_look"}
        values: 1 stale
    alert_rule_test:
      - eval_time: 4m
        alertname: CapacityNotice
        exp_alerts:
          - exp_labels: {severity: info, job: a, driver: aws-asg, group: batch, kind: kept_at_last_look}
            exp_annotations:
              summary: batch reports kept_at_last_look.
              description: The target is dealing with it. The plugin's status command says how.
              runbook_url: docs/runbook.md#capacitynotice
      - {eval_time: 7m, alertname: CapacityNotice}

  - name: a rejected policy pages
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_policy_rejected{job="a", driver="aws-asg", group="batch"}
        values: 1x10
    alert_rule_test:
      - {eval_time: 4m, alertname: CapacityPolicyRejected}
      - eval_time: 6m
        alertname: CapacityPolicyRejected
        exp_alerts:
          - exp_labels: {severity: critical, job: a, driver: aws-asg, group: batch}
            exp_annotations:
              summary: A policy of batch is not scaling, because its target block was rejected.
              description: The agent's log has the cause, and so has the plugin's validate command.
              runbook_url: docs/runbook.md#capacitypolicyrejected

  - name: an uneven pool at its maximum warns at once
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_conditions{job="a", driver="aws-asg", group="batch", pool="spot", kind="uneven_at_max"}
        values: 1x5
    alert_rule_test:
      - eval_time: 0m
        alertname: CapacityUnevenAtMaximum
        exp_alerts:
          - exp_labels: {severity: warning, job: a, driver: aws-asg, group: batch, pool: spot}
            exp_annotations:
              summary: The cloud may end working machines of batch to even out pool spot.
              description: The pool is uneven and at the cloud's maximum size. Raise that maximum.
              runbook_url: docs/runbook.md#capacityunevenatmaximum
      - {eval_time: 1m, alertname: CapacityNotice}

  - name: work that fits nowhere warns once for all groups, and a blind APM for each
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_demand_unplaceable_allocations{job="a", group="spot"}
        values: 2x15
      - series: nomad_autoscaler_capacity_demand_unplaceable_allocations{job="a", group="gpu"}
        values: 2x15
      - series: nomad_autoscaler_capacity_demand_unsure{job="a", group="spot"}
        values: 1x15
      - series: nomad_autoscaler_capacity_demand_unsure{job="a", group="gpu"}
        values: 0x15
    alert_rule_test:
      - {eval_time: 9m, alertname: CapacityWorkFitsNowhere}
      - eval_time: 11m
        alertname: CapacityWorkFitsNowhere
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations:
              summary: Work is waiting that no group can run.
              description: The plugin's status command names its jobs, and the reason.
              runbook_url: docs/runbook.md#capacityworkfitsnowhere
      - eval_time: 11m
        alertname: CapacityDemandUnsure
        exp_alerts:
          - exp_labels: {severity: warning, job: a, group: spot}
            exp_annotations:
              summary: spot cannot shrink, because nomad-demand cannot read all of Nomad.
              description: The agent's log has the cause. Check its connection, and that its token sees every namespace.
              runbook_url: docs/runbook.md#capacitydemandunsure

  - name: rollout_stopped has an alert of its own
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_conditions{job="a", driver="aws-asg", group="batch", pool="spot", kind="rollout_stopped"}
        values: 1x11
    alert_rule_test:
      - {eval_time: 9m, alertname: CapacityRolloutStopped}
      - eval_time: 11m
        alertname: CapacityRolloutStopped
        exp_alerts:
          - exp_labels: {severity: warning, job: a, driver: aws-asg, group: batch}
            exp_annotations:
              summary: batch has stopped replacing its machines.
              description: The old ones work on. The plugin's status command gives the cause.
              runbook_url: docs/runbook.md#capacityrolloutstopped
      - {eval_time: 1m, alertname: CapacityNotice}

  - name: replacement_kept has an alert of its own
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_conditions{job="a", driver="aws-asg", group="batch", pool="spot", kind="replacement_kept"}
        values: 1x721
    alert_rule_test:
      - {eval_time: 719m, alertname: CapacityReplacementKept}
      - eval_time: 721m
        alertname: CapacityReplacementKept
        exp_alerts:
          - exp_labels: {severity: info, job: a, driver: aws-asg, group: batch}
            exp_annotations:
              summary: batch has kept machines for 12 hours that are due to be replaced.
              description: Their nodes have capacity_keep, or run the agent. The plugin's status command names them.
              runbook_url: docs/runbook.md#capacityreplacementkept
      - {eval_time: 1m, alertname: CapacityNotice}

  - name: looks_partitioned has an alert of its own
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_conditions{job="a", driver="aws-asg", group="batch", pool="spot", kind="looks_partitioned"}
        values: 1x1
    alert_rule_test:
      - eval_time: 1m
        alertname: CapacityLooksPartitioned
        exp_alerts:
          - exp_labels: {severity: warning, job: a, driver: aws-asg, group: batch}
            exp_annotations:
              summary: Many nodes of batch went down together, and are not being replaced.
              description: Check the network to the servers. If the machines are really dead, run the retry command.
              runbook_url: docs/runbook.md#capacitylookspartitioned
      - {eval_time: 1m, alertname: CapacityNotice}

  - name: a queue that stays unreadable warns, and one failed read does not
    interval: 1m
    input_series:
      - series: nomad_autoscaler_capacity_notices_readable{job="a", driver="aws-asg"}
        values: 0x10
      - series: nomad_autoscaler_capacity_notices_readable{job="a", driver="aws-ec2-fleet"}
        values: 1x4 0 0 1x4
    alert_rule_test:
      - eval_time: 6m
        alertname: CapacityNoticesUnreadable
        exp_alerts:
          - exp_labels: {severity: warning, job: a, driver: aws-asg}
            exp_annotations:
              summary: aws-asg cannot read its interruption queue.
              description: Scaling goes on, but interruptions come unannounced. The agent's log has the cause.
              runbook_url: docs/runbook.md#capacitynoticesunreadable
