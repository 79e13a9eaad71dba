from .coding.explanation import Explanation as Explanation
from .coding.l1.solver import Codes as Codes
from .errors import InputError as InputError
from .estimators.clustering import FrameletClustering as FrameletClustering
from .estimators.constrained_subspace import (
    ConstrainedSubspaceClassifier as ConstrainedSubspaceClassifier,
)
from .estimators.graph_framelet import GraphFramelet as GraphFramelet
from .estimators.graph_inputs import adjacency_from_edges as adjacency_from_edges
from .estimators.methods import make_classifier as make_classifier
from .estimators.neighbors import nearest_neighbors as nearest_neighbors
from .estimators.persistence import load_model as load_model
from .estimators.persistence import save_model as save_model
from .estimators.reduction import Reduction as Reduction
from .estimators.sparse_code import sparse_code as sparse_code
from .estimators.sparse_representation import (
    SparseRepresentationClassifier as SparseRepresentationClassifier,
)
from .experiments.evaluation import evaluate as evaluate
from .experiments.reproduction import reproduce as reproduce
from .io.convert import convert as convert
from .io.datasets import open_dataset as open_dataset
from .io.export import export as export
from .io.options import ReadOptions as ReadOptions
from .jobs.classify.launch import classify as classify
from .jobs.cluster.launch import cluster as cluster
from .jobs.runtime.control import cancel_job as cancel_job
from .jobs.runtime.control import job_status as job_status
from .report.embedding import plot_embedding as plot_embedding
from .report.experiments import experiment_table as experiment_table
from .report.experiments import plot_experiment as plot_experiment
from .report.explanations import plot_explanations as plot_explanations
from .report.maps import plot_maps as plot_maps
from .report.page import write_report as write_report
from .report.plots import plot_class_counts as plot_class_counts
from .report.plots import plot_class_errors as plot_class_errors
from .report.plots import plot_confidence as plot_confidence
from .report.plots import plot_confusion as plot_confusion
from .report.plots import plot_reliability as plot_reliability
from .report.review.writing import write_review as write_review
from .status import Status as Status
from .stores.cubes import open_cube as open_cube
