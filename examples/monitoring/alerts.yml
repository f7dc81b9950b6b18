# Prometheus alert rules. Scrape each plugin's metrics_address, and add this
# file to rule_files.
groups:
  - name: nomad-autoscaler-capacity
    rules:
      # The age of a refusal fires on the first one, which increase() would miss.
      # The holds keep it firing while a request stays parked with no new error.
      - alert: CapacityQuotaReached
        expr: |
          max by (job, driver, group, pool, code) (
            nomad_autoscaler_capacity_refusal_age_seconds{class="quota"} < 600
            or max_over_time(nomad_autoscaler_capacity_holds{class="quota"}[5m]) > 0
          )
        labels:
          severity: warning
        annotations:
          summary: "Pool {{ $labels.pool }} of {{ $labels.group }} has reached a quota ({{ $labels.code }})."
          description: "Raise the quota, or add a pool that does not share it. The plugin's status command names it."

      - alert: CapacityNeedsOperator
        expr: |
          max by (job, driver, group, pool, class, code) (
            nomad_autoscaler_capacity_refusal_age_seconds{class=~"config|permission"} < 600
            or max_over_time(nomad_autoscaler_capacity_holds{class=~"config|permission"}[5m]) > 0
          )
        labels:
          severity: critical
        annotations:
          summary: "Pool {{ $labels.pool }} of {{ $labels.group }} has a {{ $labels.class }} error ({{ $labels.code }})."
          description: "Waiting will not help. The agent's log has the cloud's message at level ERROR."

      # A raise that the strategy holds back never becomes the target's goal.
      - alert: CapacityShortfall
        expr: |
          max by (job, group) (
            max_over_time(nomad_autoscaler_capacity_shortfall[2m])
            or max_over_time(nomad_autoscaler_capacity_strategy_held_back[2m])
          ) > 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.group }} has been short of capacity for 15 minutes, now by {{ $value }}."
          description: "The plugin's status command gives each hold's cause and next try."

      # Raise the bound if a policy's evaluation_interval is above 5 minutes.
      - alert: CapacityReadsFailing
        expr: |
          max by (job, driver, group) (nomad_autoscaler_capacity_read_age_seconds) > 600
          or max by (job, driver, group) (nomad_autoscaler_capacity_nomad_read_age_seconds) > 600
        labels:
          severity: warning
        annotations:
          summary: "A pool or the Nomad nodes of {{ $labels.group }} have not been read for 10 minutes."
          description: "The agent's log has the error."

      # The instance is left out, so that an agent may move or fail over. With no
      # plugin left at all, the alert outlasts the day and has no driver.
      - alert: CapacityPluginSilent
        expr: |
          max by (job, driver) (max_over_time(nomad_autoscaler_capacity_up[1d]))
            unless max by (job, driver) (nomad_autoscaler_capacity_up)
          or absent_over_time(nomad_autoscaler_capacity_up[1d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'No metrics from {{ or $labels.driver "any plugin" }}.'
          description: "The agent does not relaunch a plugin that has died. Restart the agent."

      # A policy that was removed on purpose looks the same, so this ends after an hour.
      - alert: CapacityPolicySilent
        expr: |
          max by (job, driver, group) (max_over_time(nomad_autoscaler_capacity_policy_active[1h])) == 1
            unless max by (job, driver, group) (nomad_autoscaler_capacity_policy_active) == 1
            and on (job, driver) nomad_autoscaler_capacity_up
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The agent has stopped evaluating {{ $labels.group }}."
          description: "Its policy was removed or disabled, or no longer parses."

      # Of the conditions, only this one pages: it goes on costing work until someone acts.
      - alert: CapacityTwoWriters
        expr: |
          max by (job, driver, group) (
            max_over_time(nomad_autoscaler_capacity_conditions{kind="other_agent"}[5m])
          )
        labels:
          severity: critical
        annotations:
          summary: "Another agent is scaling {{ $labels.group }}."
          description: "Agents that share no ledger can end each other's working nodes. Stop one, or give both the same ledger."

      - alert: CapacityMachinesUncounted
        expr: |
          max by (job, driver, group, pool, kind) (
            nomad_autoscaler_capacity_conditions{kind=~"node_down|never_joined|unclaimed|left_behind"}
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.group }} has machines that run and are not counted ({{ $labels.kind }})."
          description: "The plugin's status command names them."

      - alert: CapacityGuardrailTripped
        expr: |
          max by (job, driver, group, pool, kind) (
            max_over_time(nomad_autoscaler_capacity_conditions{kind=~"overshoot_capped|churn_capped"}[5m])
          )
        labels:
          severity: warning
        annotations:
          summary: "A cap is holding back pool {{ $labels.pool }} of {{ $labels.group }} ({{ $labels.kind }})."
          description: "The cloud, or something else that scales the pool, is not doing as asked. The plugin's status command says more."

      - alert: CapacityUnevenAtMaximum
        expr: |
          max by (job, driver, group, pool) (
            max_over_time(nomad_autoscaler_capacity_conditions{kind="uneven_at_max"}[5m])
          )
        labels:
          severity: warning
        annotations:
          summary: "The cloud may end working machines of {{ $labels.group }} to even out pool {{ $labels.pool }}."
          description: "The pool is uneven and at the cloud's maximum size. Raise that maximum."

      - alert: CapacityLeaseContested
        expr: |
          max by (job, driver, group) (
            nomad_autoscaler_capacity_conditions{kind="lease_held_elsewhere"}
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Two agents evaluate {{ $labels.group }}, and one of them waits for the lease."
          description: "Only the holder scales. Remove the policy from the other, unless it is meant to stand by."

      - alert: CapacityRemovalWaiting
        expr: |
          max by (job, driver, group, pool, kind) (
            nomad_autoscaler_capacity_conditions{kind=~"cordoned|waiting_for_batch"}
          )
        for: 12h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.group }} has had nodes that take no new work for 12 hours ({{ $labels.kind }})."
          description: "The plugin's status command names them."

      - alert: CapacityRolloutStopped
        expr: |
          max by (job, driver, group) (
            nomad_autoscaler_capacity_conditions{kind="rollout_stopped"}
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.group }} has stopped replacing its machines."
          description: "The old ones work on. The plugin's status command gives the cause."

      - alert: CapacityReplacementKept
        expr: |
          max by (job, driver, group) (
            nomad_autoscaler_capacity_conditions{kind="replacement_kept"}
          )
        for: 12h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.group }} has kept machines for 12 hours that are due to be replaced."
          description: "Their nodes have capacity_keep, or run the agent. The plugin's status command names them."

      - alert: CapacityLooksPartitioned
        expr: |
          max by (job, driver, group) (
            nomad_autoscaler_capacity_conditions{kind="looks_partitioned"}
          )
        labels:
          severity: warning
        annotations:
          summary: "Many nodes of {{ $labels.group }} went down together, and are not being replaced."
          description: "Check the network to the servers. The machines stay until they return or you remove them."

      # Every other kind. Some last only a moment, so each is kept for five minutes.
      - alert: CapacityNotice
        expr: |
          max by (job, driver, group, kind) (
            max_over_time(nomad_autoscaler_capacity_conditions{kind!~"other_agent|node_down|never_joined|unclaimed|left_behind|overshoot_capped|churn_capped|uneven_at_max|lease_held_elsewhere|cordoned|waiting_for_batch|rollout_stopped|replacement_kept|looks_partitioned"}[5m])
          )
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.group }} reports {{ $labels.kind }}."
          description: "The target is dealing with it. The plugin's status command says how."

      - alert: CapacityNoticesUnreadable
        expr: |
          max by (job, driver) (nomad_autoscaler_capacity_notices_readable) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.driver }} cannot read its interruption queue."
          description: "Scaling goes on, but interruptions come unannounced. The agent's log has the cause."

      - alert: CapacityPolicyRejected
        expr: |
          max by (job, driver, group) (nomad_autoscaler_capacity_policy_rejected)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "A policy of {{ $labels.group }} is not scaling, because its target block was rejected."
          description: "The agent's log has the cause, and so has the plugin's validate command."

      # Every group reports the same work.
      - alert: CapacityWorkFitsNowhere
        expr: |
          max by (job) (nomad_autoscaler_capacity_demand_unplaceable_allocations) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Work is waiting that no group can run."
          description: "The plugin's status command names its jobs, and the reason."

      - alert: CapacityDemandUnsure
        expr: |
          max by (job, group) (nomad_autoscaler_capacity_demand_unsure) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.group }} cannot shrink, because nomad-demand cannot read all of Nomad."
          description: "The agent's log has the cause. Check its connection, and that its token sees every namespace."
