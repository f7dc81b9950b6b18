package telemetry

import (
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const patience = time.Minute

// addressLog passes on the address of each listener that opens.
type addressLog struct {
	hclog.Logger
	addresses chan string
}

func (l addressLog) Info(_ string, fields ...any) { l.addresses <- fields[1].(string) }

func scrape(address string) (string, error) {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	response, err := client.Get("http://" + address + "/metrics")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

type statsdServer struct {
	net.PacketConn
	t *testing.T
}

func listenForStatsd(t *testing.T) statsdServer {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	return statsdServer{conn, t}
}

// readUntil gives all that arrives up to the packet that holds the text.
func (s statsdServer) readUntil(text string) string {
	s.t.Helper()
	require.NoError(s.t, s.SetReadDeadline(time.Now().Add(patience)))
	var received string
	for packet := make([]byte, 1<<16); !strings.Contains(received, text); {
		n, _, err := s.ReadFrom(packet)
		require.NoError(s.t, err, "no %q in:\n%s", text, received)
		received += string(packet[:n])
	}
	return received
}

func TestAReloadKeepsAnUnchangedListenerAndCloseReleasesAll(t *testing.T) {
	before := runtime.NumGoroutine()
	log := addressLog{hclog.NewNullLogger(), make(chan string, 2)}
	r := New("fake", log)
	r.Configure(map[string]string{keyPrometheus: "127.0.0.1:0"})
	address := <-log.addresses
	r.Report(batch("spot"), true)
	call(r, "cloud", answer{status: 200})

	server := listenForStatsd(t)
	r.Configure(map[string]string{keyPrometheus: "127.0.0.1:0", keyStatsd: server.LocalAddr().String()})
	page, err := scrape(address)
	require.NoError(t, err)
	assert.Contains(t, page, namespace+`_goal{driver="fake",group="batch"} 10`)
	assert.Contains(t, page, namespace+`_api_call_duration_seconds_count{driver="fake",outcome="ok",service="cloud"} 1`)
	assert.NotContains(t, server.readUntil("_next_try_seconds"), "api_calls_total", "what was counted earlier is not news")

	r.Close()
	assert.Empty(t, log.addresses)
	// Eventually runs its condition on a goroutine of its own.
	assert.Eventually(t, func() bool { return runtime.NumGoroutine() <= before+1 }, patience, 10*time.Millisecond)
}

func TestStatsdGetsIncrementsAndAZeroForWhatIsGone(t *testing.T) {
	t.Parallel()
	plain, tagged := listenForStatsd(t), listenForStatsd(t)
	r := New("fake", hclog.NewNullLogger())
	defer r.Close()
	r.Configure(map[string]string{keyStatsd: plain.LocalAddr().String(), keyDogStatsd: tagged.LocalAddr().String()})

	record := batch("spot")
	record.Name = "gce:a.b/c|d"
	r.Report(record, true)
	r.Shifted(Group{Name: record.Name}, "spot", 3)
	plain.readUntil(namespace + "_shifted_total.fake.gce_a_b_c_d.spot:3|c\n")
	tagged.readUntil(namespace + "_shifted_total:3|c|#driver:fake,group:gce:a.b/c_d,pool:spot")

	r.Shifted(Group{Name: record.Name}, "spot", 2)
	plain.readUntil("_shifted_total.fake.gce_a_b_c_d.spot:2|c\n")
	call(r, "cloud", answer{status: 200})
	plain.readUntil(namespace + "_api_call_duration.fake.cloud.ok:")

	r.Forget(Group{Name: record.Name})
	r.Close()
	plain.readUntil("_goal.fake.gce_a_b_c_d:0|g\n")
}
