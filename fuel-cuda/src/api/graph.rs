//! CUDA graphs whose nodes run one after another.

use std::{ptr, sync::Arc};

use cudarc::driver::sys as cuda;
use fuel_core::Result;

use super::{
    Failure, Handle,
    context::{CAPTURING, Context, CudaStream},
    module::{Arguments, Function},
    released,
};

/// A description of work.
pub struct Graph {
    context: Arc<Context>,
    handle: Handle<cuda::CUgraph_st>,
    nodes: Vec<Handle<cuda::CUgraphNode_st>>,
}

impl Graph {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let mut handle = Handle::null();
        // SAFETY: the pointer is valid.
        context.with(|| unsafe { call!(cuda::cuGraphCreate(&mut handle.0, 0)) })?;
        Ok(Self { context: context.clone(), handle, nodes: Vec::new() })
    }

    /// What `work` issues to `stream`, which nothing else may use, without running it.
    pub fn capture(stream: &CudaStream, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let context = &stream.context;
        let (_capture, _bound) = (CAPTURING.read(), context.bind()?);
        // Any other mode makes it an error for some threads to allocate meanwhile.
        let mode = cuda::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the stream is alive.
        unsafe { call!(cuda::cuStreamBeginCapture_v2(stream.handle.0, mode)) }?;
        let (outcome, mut handle) = (work(), Handle::null());
        // SAFETY: the stream is being captured, and the pointer is valid.
        unsafe { call!(cuda::cuStreamEndCapture(stream.handle.0, &mut handle.0)) }?;
        let graph = Self { context: context.clone(), handle, nodes: Vec::new() };
        outcome.map(|()| graph)
    }

    pub fn push_kernel(&mut self, function: &Function, arguments: &Arguments) -> Result<()> {
        self.push(|node, graph, after, count| {
            // SAFETY: `push` gives valid handles, and the driver copies the launch.
            function.describe(arguments, |launch| unsafe {
                call!(cuda::cuGraphAddKernelNode_v2(node, graph, after, count, launch))
            })
        })
    }

    pub fn push_graph(&mut self, child: &Self) -> Result<()> {
        // SAFETY: `push` gives valid handles, and the driver copies the child.
        self.push(|node, graph, after, count| unsafe {
            call!(cuda::cuGraphAddChildGraphNode(node, graph, after, count, child.handle.0))
        })
    }

    /// `add` gets the place for the new node, the graph, and the list of nodes that it follows.
    fn push(
        &mut self,
        add: impl FnOnce(
            *mut cuda::CUgraphNode,
            cuda::CUgraph,
            *const cuda::CUgraphNode,
            usize,
        ) -> Result<(), Failure>,
    ) -> Result<()> {
        let mut node = Handle::null();
        let (after, count) =
            self.nodes.last().map_or((ptr::null(), 0), |last| (&raw const last.0, 1));
        self.context.with(|| add(&mut node.0, self.handle.0, after, count))?;
        self.nodes.push(node);
        Ok(())
    }

    pub fn instantiate(self) -> Result<Executable> {
        let mut handle = Handle::null();
        // SAFETY: the graph is alive, and the pointer is valid.
        self.context.with(|| unsafe {
            call!(cuda::cuGraphInstantiateWithFlags(&mut handle.0, self.handle.0, 0))
        })?;
        Ok(Executable { handle, graph: self })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        released(self.context.with(|| unsafe { call!(cuda::cuGraphDestroy(self.handle.0)) }));
    }
}

/// A graph that can be launched. A change to a node leaves earlier launches as they were.
pub struct Executable {
    handle: Handle<cuda::CUgraphExec_st>,
    /// Updates name its nodes, so it must live on.
    graph: Graph,
}

impl Executable {
    pub fn set_kernel(&mut self, index: usize, kernel: &Function, with: &Arguments) -> Result<()> {
        let (_bound, node) = (self.graph.context.bind()?, self.graph.nodes[index].0);
        // SAFETY: the node is of this graph, and the driver copies the launch.
        Ok(kernel.describe(with, |launch| unsafe {
            call!(cuda::cuGraphExecKernelNodeSetParams_v2(self.handle.0, node, launch))
        })?)
    }

    /// Fails unless `child` has the shape of the graph that it replaces.
    pub fn set_graph(&mut self, index: usize, child: &Graph) -> Result<()> {
        let node = self.graph.nodes[index].0;
        // SAFETY: the node is of this graph, and the driver copies the child's parameters.
        Ok(self.graph.context.with(|| unsafe {
            call!(cuda::cuGraphExecChildGraphNodeSetParams(self.handle.0, node, child.handle.0))
        })?)
    }

    pub fn launch(&mut self, stream: &CudaStream) -> Result<()> {
        // SAFETY: both are alive, and the caller has pointed every node at live memory.
        let launch = || unsafe { call!(cuda::cuGraphLaunch(self.handle.0, stream.handle.0)) };
        Ok(stream.context.with(launch)?)
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again, and the driver lets a running launch finish.
        let destroy = || unsafe { call!(cuda::cuGraphExecDestroy(self.handle.0)) };
        released(self.graph.context.with(destroy));
    }
}
