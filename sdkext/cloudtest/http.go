package cloudtest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"
)

// errDropped is what net/http reports when a server hangs up without a reply.
var errDropped = io.EOF

// ServeHTTP serves every fake on one address, whatever the host name.
func (w *World) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	resp, err := w.serve(r)
	if err != nil {
		// This is how a handler asks net/http to close the connection.
		panic(http.ErrAbortHandler)
	}
	maps.Copy(rw.Header(), resp.Header)
	rw.WriteHeader(resp.Status)
	_, _ = rw.Write(resp.Body)
}

// RoundTrip serves a request in memory, whatever its host. It opens no socket,
// so it works inside a testing/synctest bubble.
func (w *World) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := w.serve(r)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", resp.Status, http.StatusText(resp.Status)),
		StatusCode:    resp.Status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        resp.Header,
		Body:          io.NopCloser(bytes.NewReader(resp.Body)),
		ContentLength: int64(len(resp.Body)),
		Request:       r,
	}, nil
}

// Client returns an HTTP client whose requests all go to the World, in memory.
func (w *World) Client() *http.Client { return &http.Client{Transport: w} }

func (w *World) serve(httpReq *http.Request) (Response, error) {
	ctx := httpReq.Context()
	r, err := readRequest(httpReq)
	if err != nil {
		return Response{}, err
	}
	b := w.fakeFor(r)
	if b == nil {
		return TextResponse(http.StatusNotFound, "cloudtest: nothing serves %s %s", r.Method, r.Path), nil
	}
	call, handle := b.Route(r)

	w.Lock()
	call.Time = w.now
	w.calls.add(call)
	faults := w.faultsFor(call)
	w.Unlock()

	for _, f := range faults {
		if f.Before != nil {
			f.Before(call)
		}
	}
	if failed, err := disturb(ctx, faults, false, b, call); err != nil || failed.Status != 0 {
		return failed, err
	}
	resp, err := w.handle(ctx, handle, r)
	if err != nil {
		return Response{}, err
	}
	if failed, err := disturb(ctx, faults, true, b, call); err != nil || failed.Status != 0 {
		return failed, err
	}
	return resp, nil
}

func readRequest(r *http.Request) (*Request, error) {
	req := &Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Header: r.Header}
	if r.Body != nil {
		defer r.Body.Close()
		var err error
		if req.Body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	return req, r.Context().Err()
}

// handle runs a handler until it stops blocking.
func (w *World) handle(ctx context.Context, h Handler, r *Request) (Response, error) {
	for ctx.Err() == nil {
		resp, changed := w.handleOnce(h, r)
		if resp.BlockUntil.IsZero() {
			return resp, nil
		}
		_ = sleep(ctx, time.Until(resp.BlockUntil), changed)
	}
	return Response{}, ctx.Err()
}

func (w *World) handleOnce(h Handler, r *Request) (resp Response, changed <-chan struct{}) {
	w.Lock()
	defer w.Unlock()
	if r.Arrived.IsZero() {
		r.Arrived = w.now
	}
	if resp = h(r); resp.BlockUntil.IsZero() {
		return resp, nil
	}
	// Nothing else may come along to run the next event.
	if len(w.events) > 0 && w.events[0].at.Before(resp.BlockUntil) {
		resp.BlockUntil = w.events[0].at
	}
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	return resp, w.changed
}
