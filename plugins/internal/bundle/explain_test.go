package bundle

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// explained runs the command, and gives what it printed as its error.
func explained(program cli.Program, input string, flags ...string) (string, error) {
	var out, errs strings.Builder
	if program.Run(context.Background(), append([]string{"explain"}, flags...), strings.NewReader(input), &out, &errs) != 0 {
		return out.String(), errors.New(strings.TrimSpace(strings.TrimPrefix(errs.String(), program.Name+":")))
	}
	return out.String(), nil
}

func classes(t *testing.T, input string) (map[int]refusal.Class, error) {
	t.Helper()
	out, err := explained(Strategy(), input, "-json")
	found := map[int]refusal.Class{}
	for line := range strings.Lines(out) {
		var answer struct {
			Line  int
			Class refusal.Class
		}
		require.NoError(t, json.Unmarshal([]byte(line), &answer))
		found[answer.Line] = answer.Class
	}
	return found, err
}

func TestEitherCloudInEitherForm(t *testing.T) {
	for line, want := range map[string]refusal.Class{
		"Quota 'N2D_CPUS' exceeded. Limit: 8.0 in region europe-west1.": refusal.Quota,
		"googleapi: Error 403: Rate Limit Exceeded, rateLimitExceeded":  refusal.Throttle,
		"api error RequestLimitExceeded: Request limit exceeded.":       refusal.Throttle,
		"VcpuLimitExceeded":                       refusal.Quota,
		`{"code":"ZONE_RESOURCE_POOL_EXHAUSTED"}`: refusal.Capacity,
		`{"code":"InvalidParameterValue","message":"Not enough free addresses in subnet-1"}`:    refusal.Capacity,
		`{"ErrorCode":"InsufficientInstanceCapacity","ErrorMessage":""}`:                        refusal.Capacity,
		`{"error":{"code":403,"message":"Required 'compute.instances.create' permission for"}}`: refusal.Permission,
		"{Code:QUOTA_EXCEEDED Location:}":                                                       refusal.Quota,
		"something new":                                                                         refusal.Unknown,
	} {
		got, err := classes(t, line)
		require.NoError(t, err)
		assert.Equal(t, map[int]refusal.Class{1: want}, got, line)
	}
}

func TestWindowsFiles(t *testing.T) {
	const text = "{\"code\":\"Throttling\"}\r\n\r\n  \r\nQUOTA_EXCEEDED"
	for _, input := range []string{text, "\ufeff" + text, "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"} {
		got, err := classes(t, input)
		require.NoError(t, err)
		assert.Equal(t, map[int]refusal.Class{1: refusal.Throttle, 4: refusal.Quota}, got)
	}
}

func TestBadLinesAreNamed(t *testing.T) {
	_, err := classes(t, "fine\n"+strings.Repeat("x", 8<<20+1))
	require.EqualError(t, err, "line 2 is longer than the limit of 8 MiB")
	_, err = classes(t, "fine\n{\n  \"code\": \"Throttling\",\n  ...\n}")
	require.EqualError(t, err, "line 2: the JSON that starts here is not valid at line 4")
	_, err = classes(t, "[\n  {\n")
	require.EqualError(t, err, "line 1: the JSON that starts here is cut short")
}

func FuzzRun(f *testing.F) {
	f.Add("Quota 'CPUS' exceeded \x1b[0m in region a\r\n{\"code\":\"Throttling\",\"message\":\"\\u001b\"}")
	f.Add("[\n{\"error\": {\"errors\": [null, 1]}}\n]\n---\nerror: &a\n- *a\n")
	f.Fuzz(func(t *testing.T, input string) {
		out, _ := explained(Strategy(), input) // Input may be refused.
		require.NotContains(t, out, "\x1b")
		require.Zero(t, strings.Count(out, "\n")%3)
	})
}
