//go:build integration

package rig

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/wire"
)

// LevelTable is every broker's messageDelayLevel. It is short so that levels
// and retries take seconds; a group's first two retries use levels 3 and 4.
const LevelTable = "1s 2s 3s 4s 9s 1m"

// Levels returns the durations of [LevelTable]; level n is at index n-1.
func Levels() []time.Duration {
	levels, _ := delay.ParseLevels(LevelTable) // it is well formed
	return levels
}

// A Server is one of Apache's name servers or brokers.
type Server struct {
	// Addr is where it listens, before and after a restart.
	Addr string

	name      string
	version   Version
	mainClass string
	tlsOnly   bool
	tuned     bool // for speed once warm, and not for a quick start
	proc      *process
}

func (s *Server) start() (err error) {
	defer claimCore()()
	home := dataPath(s.name)
	tlsMode, clientAuth := "permissive", "none"
	if s.tlsOnly {
		tlsMode = "enforcing"
		clientAuth = "require"
	}
	cmd := java(context.Background(), home, s.version.jars(),
		"-Drocketmq.broker.diskSpaceWarningLevelRatio=0.999", "-Drocketmq.broker.diskSpaceCleanForciblyRatio=0.999",
		"-Dtls.server.mode="+tlsMode, "-Dtls.test.mode.enable=false",
		"-Dtls.server.certPath="+Trusted.Cert, "-Dtls.server.keyPath="+Trusted.Key,
		"-Dtls.server.need.client.auth="+clientAuth, "-Dtls.server.authClient=true",
		"-Dtls.server.trustCertPath="+Trusted.CA,
		s.mainClass, "-c", filepath.Join(home, "server.properties"))
	if s.tuned {
		tune(cmd, "2g")
	}
	if s.proc, err = startProcess(s.name, cmd); err != nil {
		return err
	}
	// 5.5.0 needs several seconds of a core to start, which a busy machine is slow to give.
	_, err = s.proc.awaitLine("boot success", 3*Patience)
	return err
}

// Start starts a stopped server, on the same ports and data, and waits until it serves.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	must(t, s.start())
}

// Kill ends the server with SIGKILL.
func (s *Server) Kill() {
	if s.proc != nil {
		s.proc.kill()
	}
}

// Stop ends the server with SIGTERM, and waits for it.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	_ = s.proc.terminate() // a JVM reports the signal in its exit status
}

// Freeze stops the server with SIGSTOP. Its connections stay open, and its kernel
// still accepts new ones and their data.
func (s *Server) Freeze(t testing.TB) {
	t.Helper()
	must(t, s.proc.cmd.Process.Signal(syscall.SIGSTOP))
}

// Thaw lets a frozen server go on.
func (s *Server) Thaw(t testing.TB) {
	t.Helper()
	must(t, s.proc.cmd.Process.Signal(syscall.SIGCONT))
}

// newNameServer takes further settings as "key=value" lines.
func newNameServer(v Version, settings ...string) (*Server, error) {
	port, err := reservePorts(1)
	if err != nil {
		return nil, err
	}
	s := &Server{
		Addr: loopback(port), name: Unique("namesrv-" + string(v)), version: v,
		mainClass: "org.apache.rocketmq.namesrv.NamesrvStartup",
	}
	return s, writeHome(dataPath(s.name), map[string]string{
		"server.properties": fmt.Sprintf("listenPort=%d\nbindAddress=127.0.0.1\n%s",
			port, strings.Join(settings, "\n")),
	})
}

// BrokerConfig describes a broker.
type BrokerConfig struct {
	Name string
	// ID is 0 for a master, and higher for a slave of the master of the same Name.
	ID int64
	// Settings are "key=value" lines that override the rig's.
	Settings []string
	// ACL is the text of plain_acl.yml. If set, a 4.x broker enforces it.
	ACL string
	// TLSOnly makes it demand TLS and a [Trusted] certificate. Every server offers TLS, with that identity.
	TLSOnly bool
	// Stock gives it Apache's own settings and a production JVM, for benchmarks.
	Stock bool
}

// A Broker is a broker of a [Cluster].
type Broker struct {
	Server
	BrokerConfig
}

// SetACL replaces the broker's plain_acl.yml. A 4.x broker notices within a few seconds.
func (b *Broker) SetACL(t testing.TB, text string) {
	t.Helper()
	home := dataPath(b.name)
	draft := filepath.Join(home, "plain_acl.draft")
	must(t, os.WriteFile(draft, []byte(text), 0o600))
	must(t, os.Rename(draft, filepath.Join(home, "conf", "plain_acl.yml")))
}

// AwaitAnswer sends plain messages straight to the broker, on a topic of their own, until it
// answers with one of the codes. It returns that answer.
func (b *Broker) AwaitAnswer(t testing.TB, signer Credentials, codes ...codec.Code) (reply *codec.Command) {
	t.Helper()
	Eventually(t, func() error {
		conn, err := dial(b.Addr)
		if err != nil {
			return err
		}
		defer conn.HangUp()
		reply, err = conn.As(signer).Try(NewSend("probes", 0, Unique("probe")).Command(), Patience)
		if err == nil && !slices.Contains(codes, reply.Code) {
			return fmt.Errorf("%s answers code %d (%s), want one of %d", b.Addr, reply.Code, reply.Remark, codes)
		}
		return err
	})
	return reply
}

// brokerSettings make a broker quick, small and tolerant of a busy machine.
// A release ignores the names that it does not know. 5.5.0 would keep half a core
// busy flushing its timer wheel, and spinning once its batch of transaction
// outcomes is overdue; here each outcome fills a batch. It would also hang up on
// a name server that takes 3 s to answer, and so be missing from routes for up to 30 s.
const brokerSettings = `messageDelayLevel=` + LevelTable + `
transactionCheckInterval=1000
transactionTimeOut=2000
transactionCheckMax=200
transactionOpBatchInterval=3600000
transactionOpMsgMaxSize=1
timerFlushIntervalMs=600000
flushConsumerOffsetInterval=1000
brokerFastFailureEnable=false
clientCloseSocketIfTimeout=false
osPageCacheBusyTimeOutMills=30000
mapedFileSizeCommitLog=67108864
mappedFileSizeCommitLog=67108864
maxHashSlotNum=10000
maxIndexNum=400000
`

func newBroker(v Version, nameServers Endpoint, cfg BrokerConfig) (*Broker, error) {
	// A broker also takes its port minus 2 (VIP) and plus 1 (replication).
	first, err := reservePorts(4)
	if err != nil {
		return nil, err
	}
	port := first + 2
	b := &Broker{BrokerConfig: cfg, Server: Server{
		Addr: loopback(port), name: Unique(cfg.Name + "-" + string(v)), version: v,
		mainClass: "org.apache.rocketmq.broker.BrokerStartup", tlsOnly: cfg.TLSOnly, tuned: cfg.Stock,
	}}

	home := dataPath(b.name)
	settings := []string{
		"brokerClusterName=" + ClusterName, "brokerIP1=127.0.0.1", "brokerIP2=127.0.0.1", "bindAddress=127.0.0.1",
		"diskMaxUsedSpaceRatio=95",
		"brokerName=" + cfg.Name,
		fmt.Sprint("brokerId=", cfg.ID),
		fmt.Sprint("listenPort=", port),
		"namesrvAddr=" + string(nameServers),
		"storePathRootDir=" + filepath.Join(home, "store"),
		"storePathCommitLog=" + filepath.Join(home, "store", "commitlog"),
		fmt.Sprint("aclEnable=", cfg.ACL != ""),
	}
	if cfg.Stock {
		settings = append(settings, "waitTimeMillsInSendQueue=5000")
	} else {
		settings = append(settings, brokerSettings)
	}
	if cfg.ID != 0 {
		settings = append(settings, "brokerRole=SLAVE")
	}
	return b, writeHome(home, map[string]string{
		"server.properties":  strings.Join(append(settings, cfg.Settings...), "\n"),
		"conf/plain_acl.yml": cfg.ACL,
	})
}

// AwaitTopic waits until the broker knows a topic. A slave copies its master's every ten seconds.
func (b *Broker) AwaitTopic(t testing.TB, topic string) {
	t.Helper()

	conn := Dial(t, b.Addr)
	Eventually(t, func() error {
		if !bytes.Contains(conn.Call(t, codec.NewRequest(wire.GetTopicConfigs)).Body, []byte(`"`+topic+`"`)) {
			return fmt.Errorf("%s does not know topic %s", b.Addr, topic)
		}
		return nil
	})
}
