package rig

import (
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// Prometheus answers the agent's "prometheus" APM. A query is only a name: it
// is looked up, never parsed. One that has no value, or whose value is NaN or
// infinite (a load divided by no nodes, say), returns no data.
type Prometheus struct {
	mu     sync.Mutex
	values map[string]func() float64
}

// Set gives a query a constant value.
func (p *Prometheus) Set(query string, value float64) {
	p.SetFunc(query, func() float64 { return value })
}

// SetFunc has a query computed each time it is asked, on another goroutine.
func (p *Prometheus) SetFunc(query string, value func() float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.values == nil {
		p.values = map[string]func() float64{}
	}
	p.values[query] = value
}

// ServeHTTP serves instant and range queries, each with the present value as
// its only sample.
func (p *Prometheus) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	compute := p.values[r.FormValue("query")]
	p.mu.Unlock()
	value := math.NaN()
	if compute != nil {
		value = compute()
	}

	sample := []any{time.Now().Unix(), strconv.FormatFloat(value, 'f', -1, 64)}
	kind, series := "vector", map[string]any{"metric": struct{}{}, "value": sample}
	if r.URL.Path == "/api/v1/query_range" {
		kind, series = "matrix", map[string]any{"metric": struct{}{}, "values": []any{sample}}
	}
	result := []any{}
	if !math.IsNaN(value) && !math.IsInf(value, 0) {
		result = append(result, series)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{"status": "success", "data": map[string]any{"resultType": kind, "result": result}})
}
