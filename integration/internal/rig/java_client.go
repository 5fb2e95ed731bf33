//go:build integration

package rig

import (
	"context"
	"os"
	"testing"
)

func javaLibrary(name, jars, mainClass string, abilities Ability, options ...string) *Library {
	return &Library{
		Name: name, abilities: abilities | Modes | Transactions | RetryLimit | TLS,
		backend: newJavaBackend(name, jars, mainClass, func() []string { return options }),
		secure: newJavaBackend(name+"-tls", jars, mainClass,
			func() []string { return append(javaTLSOptions(), options...) }),
	}
}

// javaTLSOptions make every client of a JVM verify servers and show a certificate.
func javaTLSOptions() []string {
	return []string{
		"-Dtls.enable=true", "-Dtls.test.mode.enable=false",
		"-Dtls.client.authServer=true", "-Dtls.client.trustCertPath=" + Trusted.CA,
		"-Dtls.client.certPath=" + Trusted.Cert, "-Dtls.client.keyPath=" + Trusted.Key,
	}
}

func startJavaDriver(name, libraryJars, mainClass string, options []string) (*driver, error) {
	classpath := jars("gson-2.11.0") + string(os.PathListSeparator) + libraryJars
	args := append([]string{"-Drocketmq.client.rebalance.waitInterval=3000"}, options...) // 20 s by default
	cmd, err := clientJVM(context.Background(), name, classpath, append(args, mainClass)...)
	if err != nil {
		return nil, err
	}
	return startDriver(name, cmd)
}

func newJavaBackend(name, jars, mainClass string, options func() []string) sharedBackend {
	return newSharedBackend(
		func() (*driver, error) { return startJavaDriver(name, jars, mainClass, options()) },
		func(t testing.TB) Endpoint { return SharedCluster(t, V497).Endpoint() })
}
