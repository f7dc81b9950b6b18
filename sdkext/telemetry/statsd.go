package telemetry

import (
	"cmp"
	"context"
	"errors"
	"net"
	"regexp"
	"strings"
	"time"

	"github.com/DataDog/datadog-go/v5/statsd"
	"github.com/prometheus/client_golang/prometheus"
)

const (
	// pushEvery gives each of a server's usual 10 s flushes a value of every gauge.
	pushEvery = 5 * time.Second
	// timingQueue holds the calls of a burst, such as ranking a large pool.
	timingQueue = 1024
)

// Beside the protocol's own separators, a dot would add a level to a plain name.
var (
	unsafeInNames = regexp.MustCompile(`[^\w-]`)
	unsafeInTags  = regexp.MustCompile(`[^\w./:-]`)
)

// pusher sends the samples to a statsd server. Its client's methods fail only
// through the error handler, or once it is closed, so their results are dropped.
type pusher struct {
	recorder *Recorder
	tagged   bool
	timings  chan timing
	// sent is what the server was last told, by series.
	sent map[string]point
}

// point is a sample in statsd's terms.
type point struct {
	name    string
	tags    []string
	counter bool
	value   float64
}

func (r *Recorder) newPusher(key string) *pusher {
	p := &pusher{recorder: r, tagged: key == keyDogStatsd, timings: make(chan timing, timingQueue)}
	// What was counted before a reload must not reach the server as a burst.
	p.sent = p.points()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timings[key] = p.timings
	return p
}

// push sends until the context ends or a write fails. Dialling anew then
// follows a server whose name has moved.
func (p *pusher) push(ctx context.Context, address string) (err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "udp", address)
	if err != nil {
		return err
	}
	failed := make(chan error, 1)
	client, err := statsd.NewWithWriter(conn,
		statsd.WithoutTelemetry(), statsd.WithoutOriginDetection(), statsd.WithoutClientSideAggregation(), statsd.WithWorkersCount(1),
		statsd.WithErrorHandler(func(err error) {
			select {
			case failed <- err:
			default:
			}
		}))
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	defer func() { err = errors.Join(err, client.Close()) }()

	ticker := time.NewTicker(pushEvery)
	defer ticker.Stop()
	p.sendPoints(client)
	for {
		select {
		case <-ticker.C:
			p.sendPoints(client)
		case call := <-p.timings:
			name, tags := p.series(namespace+"_api_call_duration", apiCalls.labels, []string{p.recorder.driver, call.service, call.outcome})
			_ = client.Timing(name, call.took, tags, 1)
		case err := <-failed:
			return err
		case <-ctx.Done():
			p.sendPoints(client)
			return nil
		}
	}
}

func (p *pusher) sendPoints(client *statsd.Client) {
	points := p.points()
	for id, now := range points {
		before := p.sent[id].value
		switch {
		case !now.counter:
			_ = client.Gauge(now.name, now.value, now.tags, 1)
		case now.value > before:
			_ = client.Count(now.name, int64(now.value-before), now.tags, 1)
		case now.value < before: // The group has gone and come back.
			_ = client.Count(now.name, int64(now.value), now.tags, 1)
		}
	}
	for id, old := range p.sent {
		// A server repeats a gauge's last value for ever. An age of zero would
		// claim that something has just happened, so ages only stop.
		if _, stands := points[id]; !stands && !old.counter && !strings.Contains(old.name, "_age_seconds") {
			_ = client.Gauge(old.name, 0, old.tags, 1)
		}
	}
	p.sent = points
}

func (p *pusher) points() map[string]point {
	points := map[string]point{}
	for _, s := range p.recorder.samples() {
		name, tags := p.series(s.name, s.labels, s.values)
		points[s.name+"\x00"+strings.Join(s.values, "\x00")] = point{name, tags, s.kind == prometheus.CounterValue, s.value}
	}
	return points
}

// series puts the labels in tags or, for plain statsd, their values in the name.
func (p *pusher) series(name string, labels, values []string) (string, []string) {
	var tags []string
	for i, value := range values {
		if p.tagged {
			tags = append(tags, labels[i]+":"+unsafeInTags.ReplaceAllString(value, "_"))
		} else {
			name += "." + unsafeInNames.ReplaceAllString(cmp.Or(value, "_"), "_")
		}
	}
	return name, tags
}
