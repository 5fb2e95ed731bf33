// Package pemfiles makes TLS settings out of the files that flags name.
package pemfiles

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// Parse reads a certificate, its key and some authorities, in that order. Those that are not configured are nil.
func Parse(files [][]byte) (config *tls.Config, authorities *x509.CertPool, err error) {
	config = &tls.Config{MinVersion: tls.VersionTLS12}
	if files[0] != nil {
		pair, err := tls.X509KeyPair(files[0], files[1])
		if err != nil {
			return nil, nil, fmt.Errorf("%w; both must be PEM, and the key must match and have no passphrase", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if files[2] != nil {
		authorities = x509.NewCertPool()
		if !authorities.AppendCertsFromPEM(files[2]) {
			return nil, nil, errors.New(
				"the file of authorities has no certificate; it must be PEM, starting -----BEGIN CERTIFICATE-----")
		}
	}
	return config, authorities, nil
}

// Client returns a parser of the same files for the dialling side.
func Client(serverName string, insecure bool) func(files [][]byte) (*tls.Config, error) {
	return func(files [][]byte) (*tls.Config, error) {
		config, authorities, err := Parse(files)
		if err == nil {
			config.RootCAs = authorities
			config.ServerName = serverName
			config.InsecureSkipVerify = insecure
		}
		return config, err
	}
}
