# promtool test rules alerts.test.yml. Each alert fires on its fault, and stays quiet just short of it.
rule_files: [alerts.yml]
tests:
  - name: one replica dies, and later the other
    interval: 1m
    input_series:
      - {series: 'cyp_ready{job="kubernetes-pods", instance="a"}', values: 1x4 stale}
      - {series: 'cyp_ready{job="kubernetes-pods", instance="b"}', values: 1x14 stale}
      - {series: 'up{job="kubernetes-pods", instance="another-service"}', values: 1x25}
    alert_rule_test:
      - {eval_time: 14m, alertname: CypDown, exp_alerts: []}
      - eval_time: 20m
        alertname: CypDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica answers scrapes.}

  - name: the job cyp dies, while another deployment lives
    interval: 1m
    input_series:
      - {series: 'cyp_ready{job="staging"}', values: 1x25}
      - {series: 'up{job="cyp", instance="a"}', values: 1x4 0x20}
      - {series: 'up{job="cyp", instance="b"}', values: 1x14 0x10}
    alert_rule_test:
      - {eval_time: 14m, alertname: CypDown, exp_alerts: []}
      - eval_time: 20m
        alertname: CypDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica answers scrapes.}

  - name: a client stops sending one feature, and sends another in cents
    interval: 1m
    input_series:
      - {series: 'cyp_feature_missing_excess{job="cyp", feature="segment"}', values: 0.1x9 0.9x60}
      - {series: 'cyp_feature_drift{job="cyp", feature="segment"}', values: 0.1x9 0.9x60}
      - {series: 'cyp_feature_missing_excess{job="cyp", feature="price"}', values: 0x70}
      - {series: 'cyp_feature_drift{job="cyp", feature="price"}', values: 0.35x9 0.8x60}
    alert_rule_test:
      - {eval_time: 20m, alertname: CypFeatureMissing, exp_alerts: []}
      - {eval_time: 35m, alertname: CypFeatureDrift, exp_alerts: []}
      - eval_time: 50m
        alertname: CypFeatureMissing
        exp_alerts:
          - exp_labels: {severity: warning, job: cyp, feature: segment}
            exp_annotations: {summary: A feature is missing 20 points more often than in training.}
      - eval_time: 50m
        alertname: CypFeatureDrift
        exp_alerts:
          - exp_labels: {severity: warning, job: cyp, feature: price}
            exp_annotations: {summary: A feature's values are unlike those in training.}

  - name: one replica is slow to start, and one never gets a model
    interval: 1m
    input_series:
      - {series: 'cyp_ready{job="cyp", instance="a"}', values: 0x3 1x10}
      - {series: 'cyp_ready{job="cyp", instance="b"}', values: 0x14}
    alert_rule_test:
      - {eval_time: 3m, alertname: CypNotReady, exp_alerts: []}
      - eval_time: 6m
        alertname: CypNotReady
        exp_alerts:
          - exp_labels: {job: cyp, instance: b, severity: critical}
            exp_annotations: {summary: A replica has no model.}

  - name: clients' mistakes do not count, and shed requests do
    interval: 1m
    input_series:
      - {series: 'cyp_requests_total{job="cyp", status="200"}', values: 0+1000x40}
      - {series: 'cyp_requests_total{job="cyp", status="422"}', values: 0+200x40}
      - {series: 'cyp_requests_total{job="cyp", status="503"}', values: 0+5x19 100+50x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: CypErrors, exp_alerts: []}
      - eval_time: 35m
        alertname: CypErrors
        exp_alerts:
          - exp_labels: {job: cyp, severity: critical}
            exp_annotations: {summary: Over 1% of requests fail or are shed.}

  - name: a twentieth of the requests turn slow
    interval: 1m
    input_series:
      - {series: 'cyp_request_duration_seconds_bucket{job="cyp", arm="active", le="0.001"}', values: 0+1000x19 20000+950x20}
      - {series: 'cyp_request_duration_seconds_bucket{job="cyp", arm="active", le="0.025"}', values: 0+1000x19 20000+950x20}
      - {series: 'cyp_request_duration_seconds_bucket{job="cyp", arm="active", le="0.1"}', values: 0+1000x40}
      - {series: 'cyp_request_duration_seconds_bucket{job="cyp", arm="active", le="+Inf"}', values: 0+1000x40}
    alert_rule_test:
      - {eval_time: 19m, alertname: CypSlow, exp_alerts: []}
      - eval_time: 38m
        alertname: CypSlow
        exp_alerts:
          - exp_labels: {job: cyp, severity: warning}
            exp_annotations: {summary: The p99 is over 25 ms.}

  - name: the active model ages, and a new one ends the alert
    interval: 1m
    input_series:
      - {series: 'cyp_model_age_seconds{job="cyp", role="active"}', values: 171000+60x59 0+60x10}
      - {series: 'cyp_model_age_seconds{job="cyp", role="candidate"}', values: 900000+60x70}
    alert_rule_test:
      - {eval_time: 29m, alertname: CypModelStale, exp_alerts: []}
      - eval_time: 50m
        alertname: CypModelStale
        exp_alerts:
          - exp_labels: {job: cyp, severity: warning}
            exp_annotations: {summary: The model was published over two days ago.}
      - {eval_time: 62m, alertname: CypModelStale, exp_alerts: []}

  - name: the log stops growing
    interval: 1m
    input_series:
      - {series: 'cyp_model_data_age_seconds{job="cyp", role="active"}', values: 343800+60x60}
    alert_rule_test:
      - {eval_time: 29m, alertname: CypDataStale, exp_alerts: []}
      - eval_time: 50m
        alertname: CypDataStale
        exp_alerts:
          - exp_labels: {job: cyp, severity: warning}
            exp_annotations: {summary: The model's log ended over four days ago.}

  - name: a model is rejected once, and stays active in the store
    interval: 1m
    input_series:
      - {series: 'cyp_reload_failures_total{job="cyp", role="active"}', values: 0x9 1x60}
      - {series: 'cyp_model_in_sync{job="cyp", role="active"}', values: 1x9 0x60}
    alert_rule_test:
      - {eval_time: 9m, alertname: CypReloadFailed, exp_alerts: []}
      - eval_time: 11m
        alertname: CypReloadFailed
        exp_alerts:
          - exp_labels: {job: cyp, role: active, severity: warning}
            exp_annotations: {summary: A model could not be loaded.}
      - {eval_time: 11m, alertname: CypModelOutOfSync, exp_alerts: []}
      - {eval_time: 60m, alertname: CypReloadFailed, exp_alerts: []}
      - eval_time: 60m
        alertname: CypModelOutOfSync
        exp_alerts:
          - exp_labels: {job: cyp, role: active, severity: warning}
            exp_annotations: {summary: A replica does not serve the store's active model.}

  - name: a failover, and then an outage
    interval: 1m
    input_series:
      - {series: 'cyp_store_up{job="cyp"}', values: 1 0 0 1x6 0x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: CypStoreDown, exp_alerts: []}
      - eval_time: 17m
        alertname: CypStoreDown
        exp_alerts:
          - exp_labels: {job: cyp, severity: warning}
            exp_annotations: {summary: The store does not answer.}

  - name: a steady 10% of unknown ads, and then 20%
    interval: 1m
    input_series:
      - {series: 'cyp_ready{job="cyp"}', values: 1x150}
      - {series: 'cyp_ads_scored_total{job="cyp", arm="active"}', values: 0+1000x150}
      - {series: 'cyp_unknown_ads_total{job="cyp", arm="active"}', values: 0+100x119 12000+200x30}
    alert_rule_test:
      - {eval_time: 119m, alertname: CypUnknownAdsJump, exp_alerts: []}
      - eval_time: 145m
        alertname: CypUnknownAdsJump
        exp_alerts:
          - exp_labels: {job: cyp, severity: warning}
            exp_annotations: {summary: The share of unknown ads is 5 points above the last day's.}

  - name: a new deployment whose ids do not match the log's
    interval: 1m
    input_series:
      - {series: 'cyp_ready{job="cyp"}', values: 1x30}
      - {series: 'cyp_ads_scored_total{job="cyp", arm="active"}', values: 0+1000x30}
      - {series: 'cyp_unknown_ads_total{job="cyp", arm="active"}', values: 0+900x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: CypUnknownAdsJump
        exp_alerts:
          - exp_labels: {job: cyp, severity: warning}
            exp_annotations: {summary: The share of unknown ads is 5 points above the last day's.}

  - name: a few refusals of feedback, and then a full stream
    interval: 1m
    input_series:
      - {series: 'cyp_feedback_requests_total{job="cyp", status="202"}', values: 0+1000x40}
      - {series: 'cyp_feedback_requests_total{job="cyp", status="503"}', values: 0+5x19 150+50x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: CypFeedbackRefused, exp_alerts: []}
      - eval_time: 35m
        alertname: CypFeedbackRefused
        exp_alerts:
          - exp_labels: {job: cyp, severity: warning}
            exp_annotations: {summary: Over 1% of feedback is refused.}

  - name: a learner restarts, and later dies
    interval: 1m
    input_series:
      - {series: 'cyp_live_lag_seconds{job="cyp"}', values: 0 60 120 180 0x5 60+60x15}
    alert_rule_test:
      - {eval_time: 4m, alertname: CypLearnerBehind, exp_alerts: []}
      - eval_time: 20m
        alertname: CypLearnerBehind
        exp_alerts:
          - exp_labels: {job: cyp, severity: warning}
            exp_annotations: {summary: The learner is stopped or over two minutes behind.}

  - name: a hiccup of the click feed, and then its death
    interval: 1m
    input_series:
      - {series: 'cyp_live_fallback{job="cyp", reason="no_clicks"}', values: 0 1 1 0x6 1x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: CypLiveFallback, exp_alerts: []}
      - eval_time: 17m
        alertname: CypLiveFallback
        exp_alerts:
          - exp_labels: {job: cyp, reason: no_clicks, severity: warning}
            exp_annotations: {summary: The base model is served without what was learned live.}

  - name: a tenth fewer clicks than predicted, and then half
    interval: 1m
    input_series:
      - {series: 'cyp_live_predicted_clicks_total{job="cyp", arm="candidate"}', values: 0+100x180}
      - {series: 'cyp_live_compared_clicks_total{job="cyp", arm="candidate"}', values: 0+90x89 8100+50x90}
    alert_rule_test:
      - {eval_time: 89m, alertname: CypClicksOffPrediction, exp_alerts: []}
      - eval_time: 170m
        alertname: CypClicksOffPrediction
        exp_alerts:
          - exp_labels: {job: cyp, arm: candidate, severity: warning}
            exp_annotations: {summary: Clicks are 25% above or 20% below those predicted.}

  - name: 2% of clicks unmatched, and then 20%
    interval: 1m
    input_series:
      - {series: 'cyp_live_clicks_total{job="cyp", arm="active"}', values: 0+100x180}
      - {series: 'cyp_live_unmatched_clicks{job="cyp"}', values: 0+2x89 180+20x90}
    alert_rule_test:
      - {eval_time: 89m, alertname: CypUnmatchedClicks, exp_alerts: []}
      - eval_time: 170m
        alertname: CypUnmatchedClicks
        exp_alerts:
          - exp_labels: {job: cyp, severity: warning}
            exp_annotations: {summary: Over 5% of clicks find no impression.}

  - name: a young stream, which then reaches its limit
    interval: 1m
    input_series:
      - {series: 'cyp_live_window_seconds{job="cyp"}', values: 3600x60}
      - {series: 'cyp_live_stream_ratio{job="cyp"}', values: 0.1x29 0.72x30}
    alert_rule_test:
      - {eval_time: 29m, alertname: CypFeedbackWindowShort, exp_alerts: []}
      - eval_time: 50m
        alertname: CypFeedbackWindowShort
        exp_alerts:
          - exp_labels: {job: cyp, severity: warning}
            exp_annotations: {summary: The stream has room for less than a day of feedback.}
