package cloudtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// Fake is one family of fake APIs. Its methods run without the World's lock, so
// they look only at their arguments and leave all state to the [Handler].
type Fake interface {
	// Serves reports whether the request is for this fake. All fakes share one
	// address, and the first attached that claims a request gets it.
	Serves(r *Request) bool
	// Route names the call, apart from its Time, and picks its handler.
	Route(r *Request) (Call, Handler)
	// Failure renders an injected error. code and message may be empty.
	Failure(c Call, status int, code, message string) Response
}

// Attach returns the World's fake of type F, which the first call creates.
// create must not call the World. A fake that is also a [Cluster] becomes the
// one that machines join.
func Attach[F Fake](w *World, create func(*World) F) F {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, attached := range w.fakes {
		if fake, ok := attached.(F); ok {
			return fake
		}
	}
	fake := create(w)
	w.fakes = append(w.fakes, fake)
	if cluster, ok := any(fake).(Cluster); ok {
		w.cluster = cluster
	}
	return fake
}

func (w *World) fakeFor(r *Request) Fake {
	w.mu.Lock()
	fakes := w.fakes
	w.mu.Unlock()
	for _, fake := range fakes {
		if fake.Serves(r) {
			return fake
		}
	}
	return nil
}

// Handler serves one call, under the World's lock.
type Handler func(r *Request) Response

// Request is an HTTP request that has been read whole.
type Request struct {
	Method string
	Path   string
	Query  url.Values
	Header http.Header
	Body   []byte
	// Arrived is when the handler first ran.
	Arrived time.Time
}

// Response is a handler's answer.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
	// BlockUntil, if set, withholds the reply: the handler is run again when
	// the World changes, and at this time at the latest.
	BlockUntil time.Time
}

// RawResponse answers with a body of any type.
func RawResponse(status int, contentType string, body []byte) Response {
	return Response{Status: status, Header: http.Header{"Content-Type": {contentType}}, Body: body}
}

// TextResponse answers with plain text.
func TextResponse(status int, format string, args ...any) Response {
	return RawResponse(status, "text/plain; charset=utf-8", fmt.Appendf(nil, format, args...))
}

// JSONResponse answers with v as JSON.
func JSONResponse(status int, v any) Response {
	body, err := json.Marshal(v)
	if err != nil {
		return TextResponse(http.StatusInternalServerError, "cloudtest: encoding the reply: %v", err)
	}
	return RawResponse(status, "application/json", body)
}
