//go:build bench

package outages

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/stretchr/testify/require"
)

var chartFile = flag.String("chart", "", "where to write the chart of demand and capacity")

const (
	chartLength     = 40 * time.Minute
	secondsPerPoint = 20
	left, bottom    = 40, 250
	pixelsPerSecond = 0.3
	pixelsPerNode   = 3
)

var chart = template.Must(template.New("").Parse(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 290" font-family="sans-serif" font-size="12" fill="#333">
<rect width="780" height="290" fill="#fff"/>
<text x="40" y="20" font-size="14">{{.Title}}</text>
{{- range .Nodes}}
<path d="M40 {{.At}}H760" stroke="#e5e5e5"/><text x="32" y="{{.At}}" dy="4" text-anchor="end">{{.Text}}</text>
{{- end}}
{{- range .Minutes}}
<text x="{{.At}}" y="270" text-anchor="middle">{{.Text}}</text>
{{- end}}
{{- range .Lines}}
<path d="{{.Path}}" fill="none" stroke="{{.Colour}}" stroke-width="{{.Width}}"/>
<path d="M{{.Key}} 42h16" stroke="{{.Colour}}" stroke-width="{{.Width}}"/><text x="{{.Key}}" dx="22" y="46">{{.Name}}</text>
{{- end}}
</svg>
`))

type label struct {
	At   float64
	Text string
}

type line struct {
	Name, Colour, Path string
	Width, Key         int
}

func TestBenchChart(t *testing.T) {
	if *chartFile == "" {
		t.Skip("-chart names no file")
	}
	data := struct {
		Title          string
		Nodes, Minutes []label
		Lines          []line
	}{Title: fmt.Sprintf("Nodes that take work, when everything is out of stock for 2 to 20 minutes (mean of %d trials)", *seeds)}
	for nodes := 0; nodes <= 2*baseline; nodes += baseline / 2 {
		data.Nodes = append(data.Nodes, label{float64(bottom - nodes*pixelsPerNode), fmt.Sprint(nodes)})
	}
	for at := time.Duration(0); at <= chartLength; at += 5 * time.Minute {
		data.Minutes = append(data.Minutes, label{left + at.Seconds()*pixelsPerSecond, fmt.Sprintf("%.0f min", at.Minutes())})
	}

	joined := func(s sample) int { return s.joined }
	draw := func(name, colour string, width, key int, c contender, value func(sample) int) {
		data.Lines = append(data.Lines, line{name, colour, meanPath(t, c, value), width, key})
	}
	draw("Demand", "#ccc", 7, 40, floor, func(s sample) int { return s.demand })
	draw(floor.name, "#555", 1, 140, floor, joined)
	draw(clusterAutoscaler.name, "#d55e00", 2, 500, clusterAutoscaler, joined)
	draw(karpenter.name, "#e69f00", 2, 355, karpenter, joined)
	draw("These plugins", "#0072b2", 3, 225, ourFleet, joined)

	var svg strings.Builder
	require.NoError(t, chart.Execute(&svg, data))
	require.NoError(t, os.WriteFile(*chartFile, []byte(svg.String()), 0o644))
}

func meanPath(t *testing.T, c contender, value func(sample) int) string {
	means := make([]float64, chartLength/time.Second/secondsPerPoint+1)
	for seed := range *seeds {
		_, samples := play(t, everythingOut, c, *firstSeed+seed)
		for i := range means {
			means[i] += float64(value(samples[i*secondsPerPoint])) / float64(*seeds)
		}
	}
	var points []string
	for i, mean := range means {
		points = append(points, fmt.Sprintf("%.0f %.0f", left+float64(i*secondsPerPoint)*pixelsPerSecond, bottom-mean*pixelsPerNode))
	}
	return "M" + strings.Join(points, "L")
}
