//! Which servers are believed.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use crate::ui;

/// If `insecure`, any certificate will do.
pub fn config(insecure: bool) -> Result<ClientConfig, Error> {
    #[allow(
        deprecated,
        reason = "aws-lc, the alternative, runs code before every `main`"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let verifier = Verifier {
        insecure,
        algorithms: provider.signature_verification_algorithms,
        trusted: OnceLock::new(),
    };
    Ok(ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

/// rustls's own checks, but for one thing: a server may present a trusted CA certificate as its
/// own. That is what `openssl req -x509` makes, and Docker, podman and curl accept it.
#[derive(Debug)]
struct Verifier {
    insecure: bool,
    algorithms: WebPkiSupportedAlgorithms,
    /// Plain HTTP never needs them.
    trusted: OnceLock<Trusted>,
}

#[derive(Debug)]
struct Trusted {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
}

impl Trusted {
    /// The host's, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    fn load() -> Self {
        let found = rustls_native_certs::load_native_certs();
        found.errors.iter().for_each(ui::notice);
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found.certs.iter().cloned());
        Self {
            certificates: found.certs,
            roots,
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.insecure {
            let trusted = self.trusted.get_or_init(Trusted::load);
            let parsed = ParsedCertificate::try_from(presented)?;
            let (roots, algorithms) = (&trusted.roots, self.algorithms.all);
            match verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            ) {
                // The dates are checked before the role, so this one is valid now.
                Err(Error::InvalidCertificate(CertificateError::Other(cause)))
                    if cause.to_string() == "CaUsedAsEndEntity" =>
                {
                    if !trusted.certificates.contains(presented) {
                        return Err(CertificateError::UnknownIssuer.into());
                    }
                }
                chained => chained?,
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.insecure {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => verify_tls12_signature(message, certificate, signature, &self.algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.insecure {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => verify_tls13_signature(message, certificate, signature, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
