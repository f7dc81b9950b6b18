# Prometheus alert rules. Add this file to rule_files, and scrape the plugins as
# prometheus.yml does: its cluster label keeps groups of the same name apart.
#
# Critical means that work is being harmed. Each runbook_url is a path in this
# project; put the address of your copy in front of it.
groups:
  - name: nomad-autoscaler-capacity
    rules:
      - alert: CapacityQuotaReached
        expr: |
          max by (cluster, job, driver, group, pool, quota, region, code) (
            max_over_time(nomad_autoscaler_capacity_quota_reached[5m])
          )
        labels:
          severity: warning
        annotations:
          summary: "Pool {{ $labels.pool }} of {{ $labels.group }} has reached the quota {{ $labels.quota }} in {{ $labels.region }} ({{ $labels.code }})."
          description: "Raise the quota and run the plugin's retry command, or add a pool that does not share it."
          runbook_url: docs/runbook.md#capacityquotareached

      # The age of a refusal fires on the first one, which increase() would miss.
      # The holds keep it firing while a request stays parked with no new error.
      - alert: CapacityPoolMisconfigured
        expr: |
          max by (cluster, job, driver, group, pool, class, code) (
            nomad_autoscaler_capacity_refusal_age_seconds{class=~"config|permission"} < 600
            or max_over_time(nomad_autoscaler_capacity_holds{class=~"config|permission"}[5m]) > 0
          )
        labels:
          severity: warning
        annotations:
          summary: "Pool {{ $labels.pool }} of {{ $labels.group }} has a {{ $labels.class }} error ({{ $labels.code }})."
          description: "Waiting will not help. The agent's log has the cloud's message at level ERROR."
          runbook_url: docs/runbook.md#capacitypoolmisconfigured

      # The same error pages if the group is short, or cannot read a pool.
      - alert: CapacityNeedsOperator
        expr: |
          max by (cluster, job, driver, group, pool, class, code) (
            nomad_autoscaler_capacity_refusal_age_seconds{class=~"config|permission"} < 600
            or max_over_time(nomad_autoscaler_capacity_holds{class=~"config|permission"}[5m]) > 0
          )
          and on (cluster, job, group) (
            max_over_time(nomad_autoscaler_capacity_shortfall[2m]) > 0
            or max_over_time(nomad_autoscaler_capacity_strategy_held_back[2m]) > 0
            or nomad_autoscaler_capacity_read_age_seconds > 120
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.group }} cannot scale, and its pool {{ $labels.pool }} has a {{ $labels.class }} error ({{ $labels.code }})."
          description: "Waiting will not help. The agent's log has the cloud's message at level ERROR."
          runbook_url: docs/runbook.md#capacityneedsoperator

      # A raise that the strategy holds back never becomes the target's goal.
      - alert: CapacityShortfall
        expr: |
          max by (cluster, job, group) (
            max_over_time(nomad_autoscaler_capacity_shortfall[2m])
            or max_over_time(nomad_autoscaler_capacity_strategy_held_back[2m])
          ) > 0
          unless on (cluster, job, group) nomad_autoscaler_capacity_pause_age_seconds{pool=""}
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.group }} has been short of capacity for 15 minutes, now by {{ $value }}."
          description: "The plugin's status command gives each hold's cause and next try."
          runbook_url: docs/runbook.md#capacityshortfall

      # These machines are counted, so nothing makes up for them and no shortfall shows.
      - alert: CapacityNotJoining
        expr: |
          max by (cluster, job, driver, group) (
            nomad_autoscaler_capacity_conditions{kind="not_joining"}
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "New machines of {{ $labels.group }} do not join Nomad."
          description: "The plugin's status command names them, and says what is known of their nodes."
          runbook_url: docs/runbook.md#capacitynotjoining

      - alert: CapacityStaysEmpty
        expr: |
          max by (cluster, job, driver, group) (
            nomad_autoscaler_capacity_conditions{kind="stays_empty"}
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.group }} has no machine, and the agent asks for none."
          description: "If its checks have no data, even the policy's min is not applied."
          runbook_url: docs/runbook.md#capacitystaysempty

      - alert: CapacityCannotShrink
        expr: |
          max by (cluster, job, driver, group) (
            max_over_time(nomad_autoscaler_capacity_conditions{kind="cannot_shrink"}[5m])
          )
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The policy of {{ $labels.group }} has asked for fewer machines for an hour, and none can go."
          description: "The plugin's status command says why each is kept."
          runbook_url: docs/runbook.md#capacitycannotshrink

      - alert: CapacityRemovalDenied
        expr: |
          max by (cluster, job, driver, group, pool) (
            nomad_autoscaler_capacity_conditions{kind="removal_denied"}
          )
        labels:
          severity: warning
        annotations:
          summary: "The cloud does not let {{ $labels.group }} end the machines of pool {{ $labels.pool }}."
          description: "The plugin's status command has the cloud's message."
          runbook_url: docs/runbook.md#capacityremovaldenied

      - alert: CapacityNodeDown
        expr: |
          max by (cluster, job, driver, group, pool) (
            nomad_autoscaler_capacity_conditions{kind="node_down"}
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.group }} has machines whose nodes are down."
          description: "The plugin's status command names them, and its replace command ends them."
          runbook_url: docs/runbook.md#capacitynodedown

      - alert: CapacityNodeCordoned
        expr: |
          max by (cluster, job, driver, group, pool) (
            nomad_autoscaler_capacity_conditions{kind="cordoned"}
          )
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.group }} has had nodes for an hour that someone has drained or cordoned."
          description: "The plugin's status command names them, and its replace command ends them."
          runbook_url: docs/runbook.md#capacitynodecordoned

      - alert: CapacityOnFallback
        expr: |
          max by (cluster, job, driver, group, pool) (
            nomad_autoscaler_capacity_condition_age_seconds{kind="on_fallback"}
          ) > 3 * 3600
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.group }} has run on its fallback pool {{ $labels.pool }} for over 3 hours."
          description: "The plugin's status command shows whether the preferred pool is still refused."
          runbook_url: docs/runbook.md#capacityonfallback

      - alert: CapacityPauseForgotten
        expr: |
          max by (cluster, job, driver, group, pool) (
            nomad_autoscaler_capacity_pause_age_seconds{ends="never"}
          ) > 4 * 3600
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.group }} has had a pause with no end for over 4 hours."
          description: "The plugin's status command says who set it and why."
          runbook_url: docs/runbook.md#capacitypauseforgotten

      # Raise the bound if a policy's evaluation_interval is above 5 minutes.
      - alert: CapacityReadsFailing
        expr: |
          max by (cluster, job, driver, group) (nomad_autoscaler_capacity_read_age_seconds) > 600
          or max by (cluster, job, driver, group) (nomad_autoscaler_capacity_nomad_read_age_seconds) > 600
        labels:
          severity: warning
        annotations:
          summary: "A pool or the Nomad nodes of {{ $labels.group }} have not been read for 10 minutes."
          description: "The agent's log has the error."
          runbook_url: docs/runbook.md#capacityreadsfailing

      # The instance is left out, so that an agent may move or fail over. With no
      # plugin left at all, the alert outlasts the day and has no driver.
      - alert: CapacityPluginSilent
        expr: |
          max by (cluster, job, driver) (max_over_time(nomad_autoscaler_capacity_up[1d]))
            unless max by (cluster, job, driver) (nomad_autoscaler_capacity_up)
          or absent_over_time(nomad_autoscaler_capacity_up[1d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'No metrics from {{ or $labels.driver "any plugin" }}.'
          description: "The agent does not relaunch a plugin that has died. Restart the agent."
          runbook_url: docs/runbook.md#capacitypluginsilent

      # A policy that was removed on purpose looks the same, so this ends after an hour.
      - alert: CapacityPolicySilent
        expr: |
          max by (cluster, job, driver, group) (max_over_time(nomad_autoscaler_capacity_policy_active[1h])) == 1
            unless max by (cluster, job, driver, group) (nomad_autoscaler_capacity_policy_active) == 1
            and on (cluster, job, driver) nomad_autoscaler_capacity_up
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The agent has stopped evaluating {{ $labels.group }}."
          description: "Its policy was removed or disabled, or no longer parses."
          runbook_url: docs/runbook.md#capacitypolicysilent

      - alert: CapacityTwoWriters
        expr: |
          max by (cluster, job, driver, group) (
            max_over_time(nomad_autoscaler_capacity_conditions{kind="other_agent"}[5m])
          )
        labels:
          severity: critical
        annotations:
          summary: "Another agent is scaling {{ $labels.group }}."
          description: "Agents that share no ledger can end each other's working nodes. Stop one, or give both the same ledger."
          runbook_url: docs/runbook.md#capacitytwowriters

      - alert: CapacityMachinesUncounted
        expr: |
          max by (cluster, job, driver, group, pool, kind) (
            nomad_autoscaler_capacity_conditions{kind=~"never_joined|unclaimed|left_behind"}
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.group }} has machines that run and are not counted ({{ $labels.kind }})."
          description: "The plugin's status command names them."
          runbook_url: docs/runbook.md#capacitymachinesuncounted

      - alert: CapacityGuardrailTripped
        expr: |
          max by (cluster, job, driver, group, pool, kind) (
            max_over_time(nomad_autoscaler_capacity_conditions{kind=~"overshoot_capped|churn_capped"}[5m])
          )
        labels:
          severity: warning
        annotations:
          summary: "A cap is holding back pool {{ $labels.pool }} of {{ $labels.group }} ({{ $labels.kind }})."
          description: "The cloud, or something else that scales the pool, is not doing as asked. The plugin's status command says more."
          runbook_url: docs/runbook.md#capacityguardrailtripped

      - alert: CapacityUnevenAtMaximum
        expr: |
          max by (cluster, job, driver, group, pool) (
            max_over_time(nomad_autoscaler_capacity_conditions{kind="uneven_at_max"}[5m])
          )
        labels:
          severity: warning
        annotations:
          summary: "The cloud may end working machines of {{ $labels.group }} to even out pool {{ $labels.pool }}."
          description: "The pool is uneven and at the cloud's maximum size. Raise that maximum."
          runbook_url: docs/runbook.md#capacityunevenatmaximum

      - alert: CapacityLeaseContested
        expr: |
          max by (cluster, job, driver, group) (
            nomad_autoscaler_capacity_conditions{kind="lease_held_elsewhere"}
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Two agents evaluate {{ $labels.group }}, and one of them waits for the lease."
          description: "Only the holder scales. Remove the policy from the other, unless it is meant to stand by."
          runbook_url: docs/runbook.md#capacityleasecontested

      - alert: CapacityRemovalWaiting
        expr: |
          max by (cluster, job, driver, group, pool, kind) (
            nomad_autoscaler_capacity_conditions{kind="waiting_for_batch"}
          )
        for: 12h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.group }} has had nodes that take no new work for 12 hours ({{ $labels.kind }})."
          description: "The plugin's status command names them."
          runbook_url: docs/runbook.md#capacityremovalwaiting

      - alert: CapacityRolloutStopped
        expr: |
          max by (cluster, job, driver, group) (
            nomad_autoscaler_capacity_conditions{kind="rollout_stopped"}
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.group }} has stopped replacing its machines."
          description: "The old ones work on. The plugin's status command gives the cause."
          runbook_url: docs/runbook.md#capacityrolloutstopped

      - alert: CapacityReplacementKept
        expr: |
          max by (cluster, job, driver, group) (
            nomad_autoscaler_capacity_conditions{kind="replacement_kept"}
          )
        for: 12h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.group }} has kept machines for 12 hours that are due to be replaced."
          description: "Their nodes have capacity_keep, or run the agent. The plugin's status command names them."
          runbook_url: docs/runbook.md#capacityreplacementkept

      - alert: CapacityLooksPartitioned
        expr: |
          max by (cluster, job, driver, group) (
            nomad_autoscaler_capacity_conditions{kind="looks_partitioned"}
          )
        labels:
          severity: warning
        annotations:
          summary: "Many nodes of {{ $labels.group }} went down together, and are not being replaced."
          description: "Check the network to the servers. If the machines are really dead, run the retry command."
          runbook_url: docs/runbook.md#capacitylookspartitioned

      # Every other kind. Some last only a moment, so each is kept for five minutes.
      - alert: CapacityNotice
        expr: |
          max by (cluster, job, driver, group, kind) (
            max_over_time(nomad_autoscaler_capacity_conditions{kind!~"other_agent|node_down|never_joined|unclaimed|left_behind|overshoot_capped|churn_capped|uneven_at_max|lease_held_elsewhere|cordoned|waiting_for_batch|rollout_stopped|replacement_kept|looks_partitioned|not_joining|stays_empty|cannot_shrink|removal_denied|on_fallback"}[5m])
          )
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.group }} reports {{ $labels.kind }}."
          description: "The target is dealing with it. The plugin's status command says how."
          runbook_url: docs/runbook.md#capacitynotice

      - alert: CapacityNoticesUnreadable
        expr: |
          max by (cluster, job, driver) (nomad_autoscaler_capacity_notices_readable) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.driver }} cannot read its interruption queue."
          description: "Scaling goes on, but interruptions come unannounced. The agent's log has the cause."
          runbook_url: docs/runbook.md#capacitynoticesunreadable

      - alert: CapacityPolicyRejected
        expr: |
          max by (cluster, job, driver, group) (nomad_autoscaler_capacity_policy_rejected)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "A policy of {{ $labels.group }} is not scaling, because its target block was rejected."
          description: "The agent's log has the cause, and so has the plugin's validate command."
          runbook_url: docs/runbook.md#capacitypolicyrejected

      # Every group reports the same work.
      - alert: CapacityWorkFitsNowhere
        expr: |
          max by (cluster, job) (nomad_autoscaler_capacity_demand_unplaceable_allocations) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Work is waiting that no group can run."
          description: "The plugin's status command names its jobs, and the reason."
          runbook_url: docs/runbook.md#capacityworkfitsnowhere

      - alert: CapacityDemandUnsure
        expr: |
          max by (cluster, job, group) (nomad_autoscaler_capacity_demand_unsure) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.group }} cannot shrink, because nomad-demand cannot read all of Nomad."
          description: "The agent's log has the cause. Check its connection, and that its token sees every namespace."
          runbook_url: docs/runbook.md#capacitydemandunsure
