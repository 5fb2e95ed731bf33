//go:build integration

package rig

import (
	"os"
	"os/exec"
	"testing"
)

func grpcLibrary(name string, abilities Ability, host func(name string) backend) *Library {
	return &Library{Name: name, abilities: abilities, backend: host(name)}
}

// inJVM warms its JVM on a tminus, since a broker speaks no gRPC.
func inJVM(peer, mainClass string) func(name string) backend {
	return func(name string) backend {
		return newSharedBackend(
			func() (*driver, error) {
				return startJavaDriver(name, jars(peer), mainClass,
					[]string{"-Drocketmq.log.root=" + logPath(name) + ".d"})
			},
			func(t testing.TB) Endpoint { return StartEmbedded(t).Endpoint })
	}
}

func inScript(command func() *exec.Cmd) func(name string) backend {
	return func(name string) backend {
		return newSharedBackend(func() (*driver, error) {
			home := logPath(name) + ".d" // the libraries keep nothing but their logs there
			if err := os.MkdirAll(home, 0o750); err != nil {
				return nil, err
			}
			cmd := command()
			cmd.Env = append(cmd.Env, "HOME="+home, "no_grpc_proxy=127.0.0.1")
			defer claimCore()()
			return startDriver(name, cmd)
		}, nil)
	}
}
