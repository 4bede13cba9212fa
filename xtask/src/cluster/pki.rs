//! The cluster's keys and kubeconfigs. `openssl` makes them, which spares xtask a TLS stack to compile.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::Cluster;
use crate::{
    command::CommandExt,
    workspace::{create_folder, write},
};

/// The path of a key or certificate, such as `ca.crt`.
pub fn file(cluster: &Cluster, name: &str) -> PathBuf {
    cluster.dir.join("pki").join(name)
}

/// Makes `ca`, `api` and `admin`, each a `.crt` and a `.key`, and `tokens.key`.
pub fn create(cluster: &Cluster, api_addresses: &[&str]) -> Result<()> {
    let folder = cluster.dir.join("pki");
    create_folder(&folder)?;
    let openssl = |args: &str| cluster.command("openssl").current_dir(&folder).args(args.split(' ')).read();
    for name in ["ca", "api", "admin", "tokens"] {
        openssl(&format!("ecparam -name prime256v1 -genkey -noout -out {name}.key"))?;
    }
    openssl("req -x509 -new -key ca.key -subj /CN=trimtab-test-ca -days 365 -out ca.crt")?;
    let addresses = format!("subjectAltName=IP:{}", api_addresses.join(",IP:"));
    for (name, subject, extension) in
        [("api", "/CN=api", addresses.as_str()), ("admin", "/CN=admin/O=system:masters", "extendedKeyUsage=clientAuth")]
    {
        write(folder.join("extensions"), extension)?;
        openssl(&format!("req -new -key {name}.key -subj {subject} -out request"))?;
        openssl(&format!(
            "x509 -req -in request -CA ca.crt -CAkey ca.key -CAcreateserial -days 365 -extfile extensions -out {name}.crt"
        ))?;
    }
    Ok(())
}

/// Writes the administrator's kubeconfig for the server at `address`.
pub fn write_kubeconfig(cluster: &Cluster, path: &Path, address: &str) -> Result<()> {
    let [ca, certificate, key] = ["ca.crt", "admin.crt", "admin.key"].map(|name| file(cluster, name));
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "trimtab", "cluster": {"server": format!("https://{address}"), "certificate-authority": ca}}],
        "users": [{"name": "admin", "user": {"client-certificate": certificate, "client-key": key}}],
        "contexts": [{"name": "trimtab", "context": {"cluster": "trimtab", "user": "admin"}}],
        "current-context": "trimtab",
    });
    write(path, format!("{config:#}"))
}
