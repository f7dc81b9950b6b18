package once

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACauseIsNewOnceWhileItHolds(t *testing.T) {
	var c Conditions
	assert.False(t, c.Ends("read"))
	assert.True(t, c.Begins("read", "403"))
	assert.False(t, c.Begins("read", "403"))
	assert.True(t, c.Begins("write", "403"), "another subject")
	assert.True(t, c.Begins("read", "503"), "another cause")
	assert.True(t, c.Ends("read"))
	assert.False(t, c.Ends("read"))
	assert.True(t, c.Begins("read", "503"), "it has come back")
}

func TestSeveralCausesComeAndGoApart(t *testing.T) {
	var c Conditions
	begun, _ := c.Set("warnings", "b", "a", "b")
	assert.Equal(t, []string{"a", "b"}, begun)
	begun, ended := c.Set("warnings", "b", "c")
	assert.Equal(t, []string{"c"}, begun)
	assert.False(t, ended)
	begun, _ = c.Set("warnings", "a")
	assert.Equal(t, []string{"a"}, begun)
}
