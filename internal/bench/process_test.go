//go:build linux

package bench

import (
	"bufio"
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The client and the server have a core each, so that neither is timed waiting for the other.
const (
	clientCore = "0"
	serverCore = "1"
	anyCore    = clientCore + "," + serverCore
)

// pinned is a command that runs on the given cores, and does not outlive this process.
func pinned(t testing.TB, cores string, args ...string) *exec.Cmd {
	if exec.Command("taskset", "-c", serverCore, "true").Run() != nil {
		t.Skip("this needs taskset, and cores 0 and 1")
	}
	cmd := exec.Command("taskset", append([]string{"-c", cores}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "PERFTEST_") || strings.HasPrefix(pair, "GITHUB_")
	})
	return cmd
}

// start leaves cmd running until the test ends, or until stop, which returns the CPU time that it used.
func start(t testing.TB, cmd *exec.Cmd) (stop func() time.Duration) {
	require.NoError(t, cmd.Start())
	stop = func() time.Duration {
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
		return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	t.Cleanup(func() { stop() })
	return stop
}

func build(t testing.TB, dir string) string {
	path := filepath.Join(t.TempDir(), filepath.Base(dir))
	out, err := exec.Command("go", "-C", dir, "build", "-buildvcs=false", "-o", path).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return path
}

// The commands of the two servers. Both take 100ms to the first token, and 10ms for each other.
func oracleCommand(t testing.TB) []string { return []string{build(t, "../tools/oracle")} }
func mockCommand(t testing.TB) []string {
	return []string{build(t, "../../cmd/streamslo"), "mock", "-addr=127.0.0.1:0", "-ttft=100ms", "-tpot=10ms"}
}

type server struct {
	url  string
	stop func() time.Duration
}

func serve(t testing.TB, command []string, flags ...string) server {
	cmd := pinned(t, serverCore, slices.Concat(command, flags)...)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	stop := start(t, cmd)
	url, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	return server{strings.TrimSpace(url), stop}
}

// A truth is what the oracle did since it was last asked. Times are in milliseconds.
type truth struct {
	Tokens   int     `json:"tokens"`
	PeakOpen int     `json:"peak_open"`
	TTFTP50  float64 `json:"ttft_p50_ms"`
	TTFTP90  float64 `json:"ttft_p90_ms"`
	TTFTP99  float64 `json:"ttft_p99_ms"`
	TPOTP50  float64 `json:"tpot_p50_ms"`
	Stall    float64 `json:"stall_max_ms"`
}

func (s server) truth(t testing.TB) (did truth) {
	resp, err := http.Get(s.url + "/truth")
	require.NoError(t, err)
	defer resp.Body.Close()
	require.NoError(t, json.NewDecoder(resp.Body).Decode(&did))
	return did
}

// launch starts j in a process of its own. wait returns its report.
func launch(t testing.TB, cores string, j job) (p *os.Process, wait func() report) {
	j.ReportTo = filepath.Join(t.TempDir(), "report.json")
	encoded, err := json.Marshal(j)
	require.NoError(t, err)
	args := []string{"nice", "-n", strconv.Itoa(j.Nice), os.Args[0], "-test.run=^TestChild$", "-test.timeout=10m"}
	if dir := os.Getenv("BENCH_PROFILES"); dir != "" {
		args = append(args, "-test.cpuprofile="+filepath.Join(dir, j.Client+".pprof"))
	}
	cmd := pinned(t, cores, args...)
	var out bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, jobVariable+"="+string(encoded)), &out, &out
	start(t, cmd)
	return cmd.Process, func() (r report) {
		require.NoError(t, cmd.Wait(), "%s", &out)
		data, err := os.ReadFile(j.ReportTo)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &r))
		return r
	}
}

// run does j on the client's core.
func run(t testing.TB, j job) report {
	_, wait := launch(t, clientCore, j)
	return wait()
}
