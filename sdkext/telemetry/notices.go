package telemetry

// notices are the plugin's as a whole, since a queue serves all of its groups.
type notices struct {
	byKind map[string]int
	// readable is nil in a plugin that has no queue.
	readable *bool
}

// Noticed counts a notice from the cloud.
func (r *Recorder) Noticed(kind string) {
	r.update(func() {
		if r.notices.byKind == nil {
			r.notices.byKind = map[string]int{}
		}
		r.notices.byKind[kind]++
	})
}

// NoticesReadable notes whether the last read of the queue of notices worked.
func (r *Recorder) NoticesReadable(ok bool) {
	r.update(func() { r.notices.readable = &ok })
}

// ForgetNoticesReadable removes that series, for a plugin that no longer has a queue.
func (r *Recorder) ForgetNoticesReadable() {
	r.update(func() { r.notices.readable = nil })
}

func (n notices) emit(emit emitter) {
	for kind, count := range n.byKind {
		emit(noticed, float64(count), kind)
	}
	if n.readable != nil {
		emit(noticesReadable, oneIf(*n.readable))
	}
}
