//! What a node's own files say of the certificate that its kubelet serves.

/// Each entry is the text of a file in PEM form.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServingCertificates {
    /// Files whose first certificate may be the very one that the kubelet serves.
    pub own: Vec<String>,
    /// Authorities that may have signed it.
    pub signers: Vec<String>,
}
