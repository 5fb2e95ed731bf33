# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a job vanishes, and another only replaces its replica
    interval: 1m
    input_series:
      - {series: 'up{job="tminus-a", instance="1"}', values: 1x4 stale}
      - {series: 'up{job="tminus-b", instance="2"}', values: 1x4 stale}
      - {series: 'up{job="tminus-b", instance="3"}', values: _x4 1x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - {labels: 'ALERTS{alertname="TminusVanished", alertstate="firing", job="tminus-a", severity="critical"}', value: 1}
  - name: nothing is scraped
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="TminusNotScraped"}', value: 1}]
  - name: two brokers are gone, and messages are held for one
    interval: 1m
    input_series:
      - {series: 'tminus_broker_up{job="tminus", broker="a"}', values: 0x20}
      - {series: 'tminus_broker_up{job="tminus", broker="b"}', values: 0x20}
      - {series: 'tminus_broker_up{job="tminus", broker="c"}', values: 1x20}
      - {series: 'tminus_broker_held_messages{job="tminus", broker="a"}', values: 7x20}
      - {series: 'tminus_broker_held_messages{job="tminus", broker="b"}', values: 0x20}
      - {series: 'tminus_broker_held_messages{job="tminus", broker="c"}', values: 7x20}
    promql_expr_test:
      - expr: count by (broker) (ALERTS{alertname="TminusHeldForMissingBroker", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{broker="a"}', value: 1}]
  - name: one store of two is nearly full
    interval: 1m
    input_series:
      - {series: 'tminus_store_full_ratio{job="tminus-a"}', values: 0.95x10}
      - {series: 'tminus_store_full_ratio{job="tminus-b"}', values: 0.5x10}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="TminusStoreNearlyFull", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{job="tminus-a"}', value: 1}]
