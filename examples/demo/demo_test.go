package main

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDemoPassesAndFitsATerminal(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, quotaStory, fallbackStory, chainStory, queueStory), &out)

	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{"code=QUOTA_EXCEEDED", "holding back a raise", "class=throttle", "shifted from ec2", "tries later groups first"} {
		assert.Contains(t, text, want)
	}
	for line := range strings.Lines(out.String()) {
		assert.Regexp(t, `^[ -~]{0,100}\n$`, line)
	}
}

func TestAnyStoryThatFailsFailsTheDemo(t *testing.T) {
	expecting := func(want int) story {
		return func(_ context.Context, t *timeline) error {
			t.expect("machines", 2, want)
			return t.err
		}
	}
	require.NoError(t, run(t.Context(), io.Discard, expecting(2), expecting(2)))
	assert.ErrorContains(t, run(t.Context(), io.Discard, expecting(3), expecting(2)), "got 2, want 3")
	assert.ErrorContains(t, run(t.Context(), io.Discard, expecting(2), expecting(4)), "got 2, want 4")
}
