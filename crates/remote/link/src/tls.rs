//! Mutual TLS 1.3 between raw Ed25519 keys (RFC 7250). There are no certificates and no resumption.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::aws_lc_rs::{self as backend, cipher_suite, kx_group};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage};
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, CommonState, Connection,
    DigitallySignedStruct, DistinguishedName, Error, PeerIncompatible, ServerConfig,
    SignatureScheme,
};

use crate::keys::{PublicKey, Secret};
use crate::preamble::Preamble;

/// Peers are known by key, so the name that rustls asks for is never sent or checked.
pub fn no_name() -> ServerName<'static> {
    IpAddr::V4(Ipv4Addr::UNSPECIFIED).into()
}

/// The DER of an Ed25519 `SubjectPublicKeyInfo` up to the key itself (RFC 8410).
const KEY_PREFIX: [u8; 12] = *b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

/// For the side that dials: proves `secret`, and accepts only `server`.
pub fn client(secret: &Secret, server: PublicKey) -> io::Result<Arc<ClientConfig>> {
    let identity = AlwaysResolvesClientRawPublicKeys::new(identity(secret)?);
    let mut config = ClientConfig::builder_with_provider(algorithms())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Peer(Some(server))))
        .with_client_cert_resolver(Arc::new(identity));
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

/// For the side that accepts: proves `secret`, and accepts only `client`. Without one, any proven
/// key passes, and the caller must judge it by [`peer_key`].
pub fn server(secret: &Secret, client: Option<PublicKey>) -> io::Result<Arc<ServerConfig>> {
    let identity = AlwaysResolvesServerRawPublicKeys::new(identity(secret)?);
    let mut config = ServerConfig::builder_with_provider(algorithms())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(io::Error::other)?
        .with_client_cert_verifier(Arc::new(Peer(client)))
        .with_cert_resolver(Arc::new(identity));
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}

/// The key that the other side proved.
pub fn peer_key(tls: &CommonState) -> Option<PublicKey> {
    parse_key(tls.peer_certificates()?.first()?)
}

/// Starts a handshake. Returns it with the first bytes to send: `preamble` and the hello together.
pub(crate) fn start(
    config: &Arc<ClientConfig>,
    preamble: Preamble,
) -> io::Result<(Connection, Vec<u8>)> {
    let tls = ClientConnection::new(config.clone(), no_name()).map_err(io::Error::other)?;
    let mut tls = Connection::from(tls);
    let mut flight = preamble.encode();
    drain(&mut tls, &mut flight)?;
    Ok((tls, flight))
}

/// Completes a handshake. It reads record by record, so that what follows stays in the socket.
pub(crate) fn finish(tls: &mut Connection, socket: &mut (impl Read + Write)) -> io::Result<()> {
    let mut record = Vec::new();
    while tls.is_handshaking() {
        let mut header = [0; 5];
        socket.read_exact(&mut header)?;
        record.clear();
        record.extend(header);
        let [.., high, low] = header;
        record.resize(5 + usize::from(u16::from_be_bytes([high, low])), 0);
        socket.read_exact(&mut record[5..])?;
        let mut unread = record.as_slice();
        let mut outcome = Ok(());
        while !unread.is_empty() && outcome.is_ok() {
            if tls.read_tls(&mut unread)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            outcome = tls.process_new_packets().map(drop);
        }
        // After a failure this is the alert, and the failure matters more than its delivery.
        record.clear();
        let sent = drain(tls, &mut record).and_then(|()| socket.write_all(&record));
        outcome.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        sent?;
    }
    Ok(())
}

/// Appends all that `tls` has to send to `bytes`, so that it can leave in one packet.
pub(crate) fn drain(tls: &mut Connection, bytes: &mut Vec<u8>) -> io::Result<()> {
    while tls.wants_write() {
        tls.write_tls(bytes)?;
    }
    Ok(())
}

fn algorithms() -> Arc<CryptoProvider> {
    Arc::new(CryptoProvider {
        cipher_suites: vec![
            // AWS-LC uses the vector AES instructions only with AVX-512, and ring also with AVX2.
            rustls::crypto::ring::cipher_suite::TLS13_AES_128_GCM_SHA256,
            cipher_suite::TLS13_CHACHA20_POLY1305_SHA256,
        ],
        kx_groups: vec![kx_group::X25519MLKEM768],
        ..backend::default_provider()
    })
}

fn identity(secret: &Secret) -> io::Result<Arc<CertifiedKey>> {
    let document = secret.key_pair()?.to_pkcs8v1().map_err(io::Error::other)?;
    let private = PrivatePkcs8KeyDer::from(document.as_ref());
    let signer = backend::sign::any_eddsa_type(&private).map_err(io::Error::other)?;
    let public = signer.public_key().ok_or(io::ErrorKind::Unsupported)?;
    let chain = vec![public.to_vec().into()];
    Ok(Arc::new(CertifiedKey::new(chain, signer)))
}

fn parse_key(der: &[u8]) -> Option<PublicKey> {
    Some(PublicKey(der.strip_prefix(&KEY_PREFIX)?.try_into().ok()?))
}

/// The key that the other side must prove, if only one will do.
#[derive(Debug)]
struct Peer(Option<PublicKey>);

impl Peer {
    fn check(&self, presented: &[u8]) -> Result<(), Error> {
        match parse_key(presented) {
            Some(key) if self.0.is_none_or(|expected| expected == key) => Ok(()),
            _ => Err(CertificateError::ApplicationVerificationFailure.into()),
        }
    }
}

/// The methods that rustls's two verifier traits have in common.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let known = algorithms().signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &known)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Peer {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(key).map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for Peer {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(key).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!();
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    /// What the server makes of a handshake, and whether the client completed it.
    fn shake(client: Arc<ClientConfig>, server: Arc<ServerConfig>) -> (Option<PublicKey>, bool) {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        let accepting = std::thread::spawn(move || {
            let mut tls = rustls::ServerConnection::new(server).unwrap().into();
            finish(&mut tls, &mut far).ok()?;
            let suite = tls.negotiated_cipher_suite();
            assert_eq!(suite, Some(cipher_suite::TLS13_AES_128_GCM_SHA256));
            peer_key(&tls)
        });
        let (mut tls, flight) = start(&client, Preamble::Control).unwrap();
        let hello = &flight[Preamble::Control.encode().len()..];
        near.write_all(hello).unwrap();
        let completed = finish(&mut tls, &mut near).is_ok();
        (accepting.join().unwrap(), completed)
    }

    #[test]
    fn each_side_accepts_only_the_key_that_it_expects() {
        let [a, b, c] = [1, 2, 3].map(|n| Secret([n; 32]));
        let [a_key, b_key] = [&a, &b].map(|secret| secret.public_key().unwrap());
        let dials = |secret| client(secret, b_key).unwrap();
        let accepts = |secret| server(secret, Some(a_key)).unwrap();
        assert_eq!(shake(dials(&a), accepts(&b)), (Some(a_key), true));
        assert_eq!(shake(dials(&a), accepts(&c)), (None, false));
        assert_eq!(shake(dials(&c), accepts(&b)).0, None);
    }

    #[test]
    fn showing_a_key_without_its_secret_fails() {
        let [a, b, c] = [1, 2, 3].map(|n| Secret([n; 32]));
        let shown = identity(&a).unwrap().cert.clone();
        let mixed = CertifiedKey::new(shown, identity(&c).unwrap().key.clone());
        let mut config = ClientConfig::clone(&client(&c, b.public_key().unwrap()).unwrap());
        config.client_auth_cert_resolver =
            Arc::new(AlwaysResolvesClientRawPublicKeys::new(Arc::new(mixed)));
        assert_eq!(shake(Arc::new(config), server(&b, None).unwrap()).0, None);
    }
}
