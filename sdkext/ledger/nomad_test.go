package ledger

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// variablesSuite is what only a store across a network must do.
var variablesSuite = map[string]func(*setup){
	"a second writer is reported":          secondWriterIsReported,
	"a slow write cannot undo a later one": slowWriteCannotUndoALaterOne,
	"a lost reply is not a conflict":       lostReplyIsNotAConflict,
	"a slow read is not a conflict":        slowReadIsNotAConflict,
	"pruning spares a revived record":      pruningSparesARevivedRecord,
	"unchanged records are not read again": unchangedRecordsAreNotReadAgain,
	"a hanging store costs little time":    hangingStoreCostsLittleTime,
	"a denied read is no missing record":   deniedReadIsNoMissingRecord,
}

// interceptOnce hands the next call with the method to f.
func (s *setup) interceptOnce(method string, f func(*http.Request) (*http.Response, error)) {
	s.intercept = func(r *http.Request) (*http.Response, error) {
		if r.Method != method {
			return s.nomad.RoundTrip(r)
		}
		s.intercept = nil
		return f(r)
	}
}

func (s *setup) putGoal(l *Ledger, goal int) {
	l.PutGroup(s.Context(), Group{Name: "batch", Goal: goal})
}

func secondWriterIsReported(s *setup) {
	first, second := s.open(), s.open()
	s.putGoal(first, 1)
	s.putGoal(second, 2)
	s.putGoal(first, 3)
	assert.Equal(s, 2, s.group("batch").Goal)
	s.requireOneWarning("do two agents run one policy?")

	s.putGoal(first, 3)
	assert.Equal(s, 3, s.group("batch").Goal, "a standby that takes over must not be locked out")
}

func slowWriteCannotUndoALaterOne(s *setup) {
	l := s.open()
	s.putGoal(l, 1)
	var slow *http.Request
	s.interceptOnce(http.MethodPut, func(r *http.Request) (*http.Response, error) {
		slow = r.Clone(s.Context())
		return nil, errors.New("timeout")
	})
	s.putGoal(l, 2)
	s.putGoal(l, 3)

	reply, err := s.nomad.RoundTrip(slow)
	require.NoError(s, err)
	defer reply.Body.Close()
	assert.Equal(s, http.StatusConflict, reply.StatusCode)
	assert.Equal(s, 3, s.group("batch").Goal)
}

func lostReplyIsNotAConflict(s *setup) {
	l := s.open()
	s.putGoal(l, 1)
	s.interceptOnce(http.MethodPut, func(r *http.Request) (*http.Response, error) {
		reply, err := s.nomad.RoundTrip(r)
		require.NoError(s, err)
		return nil, errors.Join(io.EOF, reply.Body.Close())
	})
	s.putGoal(l, 2)
	s.putGoal(l, 3)
	assert.Equal(s, 3, s.group("batch").Goal)
	s.requireOneWarning("EOF")
}

// One group's loop reads a record while another, in the same process, writes it.
func slowReadIsNotAConflict(s *setup) {
	l := s.open()
	for _, goal := range []int{1, 3} { // The first read finds nothing.
		s.interceptOnce(http.MethodGet, func(r *http.Request) (*http.Response, error) {
			defer s.putGoal(l, goal)
			return s.nomad.RoundTrip(r)
		})
		l.Group(s.Context(), "batch")
		s.putGoal(l, goal+1)
		assert.Equal(s, goal+1, s.group("batch").Goal)
	}
	assert.Empty(s, s.log.lines())
}

func pruningSparesARevivedRecord(s *setup) {
	l := s.open()
	s.putGoal(l, 1)
	time.Sleep(25 * time.Hour)
	s.interceptOnce(http.MethodDelete, func(r *http.Request) (*http.Response, error) {
		s.putGoal(l, 2)
		return s.nomad.RoundTrip(r)
	})
	s.open().Prune(s.Context())
	assert.Equal(s, 2, s.group("batch").Goal)
}

func unchangedRecordsAreNotReadAgain(s *setup) {
	writer, reader := s.open(), s.open()
	for _, name := range []string{"batch", "db", "web"} {
		writer.PutGroup(s.Context(), Group{Name: name})
	}
	s.groupNames(reader)
	s.putGoal(writer, 1)

	reads := 0
	s.intercept = func(r *http.Request) (*http.Response, error) {
		if strings.HasPrefix(r.URL.Path, "/v1/var/") {
			reads++
		}
		return s.nomad.RoundTrip(r)
	}
	assert.Len(s, s.groupNames(reader), 3)
	assert.Equal(s, 1, reads)
}

func deniedReadIsNoMissingRecord(s *setup) {
	s.intercept = func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusForbidden, Body: io.NopCloser(strings.NewReader("Permission denied"))}, nil
	}
	_, err := s.open().ReadGroup(s.Context(), "batch")
	assert.ErrorContains(s, err, `lacks "read" on the variables at nomad-autoscaler-capacity/*`)
	assert.True(s, Lasting(err))
	s.requireOneWarning("403 (Permission denied)")
}

func hangingStoreCostsLittleTime(s *setup) {
	l, began := s.open(), time.Now()
	s.intercept = func(r *http.Request) (*http.Response, error) {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	for goal := range 10 {
		s.putGoal(l, goal)
		assert.Nil(s, l.Group(s.Context(), "batch"))
	}
	assert.Equal(s, callTimeout, time.Since(began))
	s.requireOneWarning("cannot use the ledger")

	s.intercept = nil
	time.Sleep(pause)
	s.putGoal(l, 10)
	assert.Equal(s, 10, s.group("batch").Goal)
}
