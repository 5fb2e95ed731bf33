//go:build integration

package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Version is a release of Apache RocketMQ.
type Version string

// The releases whose servers the rig can start.
const (
	V451 Version = "4.5.1"
	V497 Version = "4.9.7"
	V550 Version = "5.5.0"
)

func (v Version) jars() string { return jars("apache-" + string(v)) }

func jars(peer string) string { return filepath.Join(os.Getenv("TMINUS_PEERS"), peer, "*") }

const logbackConfig = `<configuration>
  <appender name="out" class="%sch.qos.logback.core.ConsoleAppender">
    <target>System.err</target>
    <encoder><pattern>%%d{HH:mm:ss.SSS} %%level %%msg%%n%%ex{3}</pattern></encoder>
  </appender>
  <logger name="RocketmqTransaction" level="ERROR"/>
  <root level="WARN"><appender-ref ref="out"/></root>
</configuration>
`

// writeHome makes the directory that a JVM gets as both its user's and
// RocketMQ's home, with the given files added.
func writeHome(home string, files map[string]string) error {
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	plain := fmt.Sprintf(logbackConfig, "")
	for _, set := range []map[string]string{files, {
		"hosts":                    "127.0.0.1 localhost " + hostname + "\n",
		"conf/logback_broker.xml":  plain,
		"conf/logback_namesrv.xml": plain,
		"conf/logback_tools.xml":   "<configuration/>",
		"conf/logback_shaded.xml":  fmt.Sprintf(logbackConfig, "org.apache.rocketmq.logging."),
	}} {
		for name, text := range set {
			path := filepath.Join(home, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
				return err
			}
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}

var cores = make(chan struct{}, runtime.NumCPU())

// claimCore waits for a turn at starting a JVM, and returns the function that
// ends it. Many starting together would starve the clients that are running.
func claimCore() (release func()) {
	cores <- struct{}{}
	return func() { <-cores }
}

var quickJVM = []string{"-Xms64m", "-Xmx512m", "-Xmn48m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}

// tune gives a command from [java] the collector of Apache's start scripts, and every compiler.
func tune(cmd *exec.Cmd, heap string) {
	cmd.Args = slices.Replace(cmd.Args, 1, 1+len(quickJVM), "-Xms"+heap, "-Xmx"+heap, "-XX:+UseG1GC")
}

// java returns a command for a JVM that starts fast and stays small. args are
// further options, the main class and its arguments.
func java(ctx context.Context, home, classpath string, args ...string) *exec.Cmd {
	options := []string{
		"-XX:-UsePerfData", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
		"--add-opens=java.base/java.nio=ALL-UNNAMED",
		"--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
		"--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
		"--add-opens=java.base/java.lang=ALL-UNNAMED",
		"-Duser.home=" + home,
		"-Djava.io.tmpdir=" + home,
		"-Drocketmq.home.dir=" + home,
		"-Drmq.logback.configurationFile=" + filepath.Join(home, "conf", "logback_shaded.xml"),
		// RocketMQ and ONS have outside hosts built in. With this file in
		// place of DNS, none of their names resolves.
		"-Djdk.net.hosts.file=" + filepath.Join(home, "hosts"),
		"-cp", classpath,
	}
	cmd := exec.CommandContext(ctx, "java", slices.Concat(quickJVM, options, args)...)
	cmd.Dir = home
	return cmd
}

// clientJVM prepares a JVM for a client library, with a home and logs under name.
func clientJVM(ctx context.Context, name, classpath string, args ...string) (*exec.Cmd, error) {
	logs := logPath(name) + ".d"
	options := []string{
		"-Dons.client.logRoot=" + logs, "-Drocketmq.client.logRoot=" + logs,
		// A consumer that loses a race at start waits for the next round, 20 s by default.
		"-Drocketmq.client.rebalance.lockInterval=2000",
	}
	classpath = os.Getenv("TMINUS_DRIVERS") + string(os.PathListSeparator) + classpath
	return java(ctx, dataPath(name), classpath, append(options, args...)...), writeHome(dataPath(name), nil)
}

var outOfTime = regexp.MustCompile(`Remoting(Timeout|Connect)Exception`)

// MQAdmin runs one command of Apache's mqadmin against nameServer and returns
// what it printed. mqadmin exits with 0 even when the command fails.
func MQAdmin(t testing.TB, v Version, nameServer Endpoint, command string, args ...string) (out string) {
	t.Helper()
	// mqadmin gives itself 5 s to load its classes and get an answer, which a busy machine can use up.
	for range 3 {
		out = mqadminOnce(t, v, nameServer, command, args)
		if !outOfTime.MatchString(out) {
			break
		}
	}
	return out
}

func mqadminOnce(t testing.TB, v Version, nameServer Endpoint, command string, args []string) string {
	t.Helper()
	home := dataPath(Unique("mqadmin"))
	must(t, writeHome(home, nil))
	defer claimCore()()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()

	args = append([]string{"org.apache.rocketmq.tools.command.MQAdminStartup", command, "-n", string(nameServer)},
		args...)
	cmd := java(ctx, home, v.jars(), args...)
	dieWithParent(cmd)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("mqadmin %s: %v\n%s", strings.Join(args[1:], " "), err, out)
	}
	return string(out)
}

// programStart is about how long a program is busy. From then on it mostly waits.
const programStart = 5 * time.Second

// RunProgram runs a Java source file from testdata/programs with the jars of a
// peer, such as "ons-1.8.0", and returns its standard output. The program gets
// the name server as its one argument.
func RunProgram(t testing.TB, peer, file string, nameServer Endpoint) string {
	t.Helper()
	source, err := filepath.Abs(filepath.Join("testdata", "programs", file))
	must(t, err)
	return RunJava(t, peer, source, string(nameServer))
}

// RunJava is [RunProgram] for a source file at any absolute path, and any argument.
func RunJava(t testing.TB, peer, source, argument string) string {
	t.Helper()
	release := sync.OnceFunc(claimCore())
	defer release()
	defer time.AfterFunc(programStart, release).Stop()
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	defer cancel()

	cmd, err := clientJVM(ctx, Unique(peer), jars(peer), source, argument)
	must(t, err)
	return output(t, filepath.Base(source)+" on "+peer, cmd)
}
