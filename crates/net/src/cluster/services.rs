//! Finds the Services that may be a Prometheus, and reaches one through the API server.

use std::sync::Arc;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::service::{ServiceAddress, ServiceObject};
use hyper::{HeaderMap, Request};
use kube_client::client::Body;

use super::chunks::{Chunks, Scope};
use super::rate_limit::RateLimiter;
use super::{Cluster, objects};
use crate::blocking::Blocking;
use crate::http::Query;
use crate::http::error::HttpError;
use crate::http::reply::Reply;

/// The client of one Service. Several threads may use it at once.
pub struct ServiceClient {
    pub address: ServiceAddress,
    client: kube_client::Client,
    runtime: Arc<Blocking>,
    limiter: RateLimiter,
    headers: HeaderMap,
}

impl Cluster {
    /// The likeliest comes first.
    pub fn likely_prometheuses(&self) -> Result<Vec<ServiceAddress>, Failure> {
        let scope = Scope::default();
        let mut found = Vec::new();
        let note = |service: ServiceObject| {
            if let Some(rank) = service.rank_as_prometheus() {
                let likelihood = (!service.is_in_monitoring_namespace(), rank);
                found.push((likelihood, service.query_address()));
            }
        };
        self.wait(Chunks::new(&self.api, &scope, "").for_each(note))?;
        found.sort();
        Ok(found.into_iter().map(|(_, address)| address).collect())
    }

    /// `headers` go with each request.
    pub fn service(&self, mut address: ServiceAddress, headers: HeaderMap) -> ServiceClient {
        // Someone who may use the proxy may still not be allowed to read the Service.
        if address.port.is_none()
            && let Ok(Some(service)) = self.wait(objects::get(
                &self.api,
                Some(&address.namespace),
                &address.name,
            ))
        {
            address.complete_from(&service);
        }
        ServiceClient {
            address,
            client: self.api.client(),
            runtime: Arc::clone(&self.runtime),
            limiter: self.api.limiter.clone(),
            headers,
        }
    }
}

impl ServiceClient {
    /// Only a GET is sent, since any other method needs a right that can change things.
    pub(crate) fn get(&self, query: &Query) -> Result<Reply, HttpError> {
        let mut request = Request::get(self.address.proxy_path() + query.path)
            .body(Body::empty())
            .map_err(|error| HttpError::broken(&error))?;
        request.headers_mut().extend(query.headers.clone());
        request.headers_mut().extend(self.headers.clone());
        self.runtime
            .wait(self.limiter.turn())
            .map_err(|why| HttpError::Broken(why.to_string()))?;
        let exchange = async {
            let response = self.client.send(request).await;
            let response = response.map_err(|error| HttpError::broken(&error))?;
            Reply::read(response, query.size_limit).await
        };
        self.runtime
            .wait(async { tokio::time::timeout(query.time_limit, exchange).await })
            .map_err(|_| HttpError::Timeout(query.time_limit))?
    }
}
